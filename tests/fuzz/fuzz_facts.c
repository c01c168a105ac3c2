/* The input is what a hostile inspector reports, and also a Bash program, which the worker reads
 * by itself. */
#include "deps/catalog.h"
#include "policy/findings.h"
#include "policy/rules.h"
#include "tests/fuzz/support.h"

/* Returns whether it found a violation. */
static bool check_findings(const struct job *job, enum policy policy, struct span facts)
{
    static struct compiled_rules *compiled;
    compiled = compiled ?: compiled_rules_create(default_config());
    struct findings findings = {0};
    policy_check(compiled, job, policy, facts, &findings);
    bool violation = findings.violation;
    REQUIRE(violation == (*findings.first_violation != '\0'));
    struct span list = findings.json.len ? require_json(buf_span(&findings.json)) : span_of("[]");
    REQUIRE(json_count(list) <= MIN(findings.count, 100));
    for (struct json_members finding = {.rest = list}; json_next(&finding);) {
        struct span line = json_get(finding.value, "line");
        REQUIRE(json_type_of(line) == JSON_NULL || json_number(line) >= 1);
        REQUIRE(json_type_of(json_get(finding.value, "message")) == JSON_STRING);
    }
    findings_free(&findings);
    return violation;
}

static bool is_listed(const struct installer *installer, const char *package, struct arena *arena)
{
    struct error err = {0};
    for (size_t i = 0; i < installer->packages.count; i++) {
        const char *entry = installer->packages.items[i];
        const char *equals = strchr(entry, '=');
        const char *listed =
            package_normalise(installer->syntax, equals ? equals + 1 : entry, arena, &err);
        if (span_is(span_of(listed), package))
            return true;
    }
    return false;
}

static void require_only_listed_packages(const struct job *job, struct span list)
{
    const struct installer *installer = job->language->installer;
    for (struct facts fact = {.job = job, .members.rest = list}; facts_next(&fact);) {
        const char *package = catalog_find(default_config(), installer, fact.name, &fact.arena);
        REQUIRE(!package || is_listed(installer, package, &fact.arena));
    }
}

static void try_in(const char *language, struct span code, struct span facts)
{
    struct error err = {0};
    struct job job = {.language = config_find_language(default_config(), language, &err),
                      .code = code};
    REQUIRE(job.language);
    /* What draws a warning is refused under the stricter policy. */
    bool warned = check_findings(&job, POLICY_WARN, facts);
    REQUIRE(check_findings(&job, POLICY_ENFORCE, facts) || !warned);
    if (facts.data)
        require_only_listed_packages(&job, facts);
}

void fuzz(struct span input)
{
    struct span list = {0};
    struct error err = {0};
    if (json_check(input, &list, &err) && json_type_of(list) == JSON_ARRAY) {
        try_in("python", span_of(""), list);
        try_in("javascript", span_of(""), list);
    } else {
        try_in("bash", input, (struct span){0});
    }
}
