#include "config/policy.h"

#include <regex.h>

#include "config/schema.h"

const struct setting policy_settings[] = {
    {RENAMED("default", policy_config, initial), CHOICES(POLICY_NAMES)},
    {CHOICE(policy_config, floor, POLICY_NAMES)},
    {LIST(policy_config, restricted_modules)},
    {COUNT(policy_config, timeout_ms, 1, DAY_MS)},
    {0},
};

const struct setting rule_settings[] = {
    {TEXT(rule, message)},   {LIST(rule, python)},   {LIST(rule, node)},
    {LIST(rule, bash)},      {LIST(rule, paths)},    {LIST(rule, except_paths)},
    {TEXT(rule, only_with)}, {BOOL(rule, disabled)}, {0},
};

const struct setting alerts_settings[] = {
    {TEXT(alerts_config, webhook)},
    {COUNT(alerts_config, webhook_timeout_ms, 1, 600000)},
    {LIST(alerts_config, rules)},
    {BOOL(alerts_config, failed_programs)},
    {0},
};

static bool check_rule(const struct rows *rules, const struct rule *rule, struct error *err)
{
    if (!rule->message)
        return error_set(err, ERR_INVALID, "needs a `message`");
    if (is_set(rule->only_with) && !rows_find(rules, rule->only_with))
        return error_set(err, ERR_INVALID, "only_with: there is no rule \"%s\"", rule->only_with);
    for (size_t i = 0; i < rule->bash.count; i++) {
        regex_t pattern;
        if (regcomp(&pattern, rule->bash.items[i], REG_EXTENDED) != 0)
            return error_set(err, ERR_INVALID, "bash: \"%s\" is no extended regular expression",
                             rule->bash.items[i]);
        regfree(&pattern);
    }
    return true;
}

bool rules_check(const struct rows *rules, struct error *err)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = rules->items[i];
        if (!check_rule(rules, rule, err))
            return error_wrap(err, "rules.%s", rule->name);
    }
    return true;
}

struct strings rule_patterns(const struct rule *rule, enum inspector inspector)
{
    const struct strings by_inspector[] = {
        [INSPECTOR_PYTHON] = rule->python,
        [INSPECTOR_NODE] = rule->node,
        [INSPECTOR_BASH] = rule->bash,
    };
    return by_inspector[rule->disabled ? INSPECTOR_NONE : inspector];
}
