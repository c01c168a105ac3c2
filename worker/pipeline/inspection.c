/* Has the job's source read before any of it runs, then applies the policy and installs what it
 * imports. */
#include <string.h>

#include "deps/catalog.h"
#include "deps/missing_import.h"
#include "pipeline/attempt.h"
#include "policy/findings.h"
#include "policy/prescan.h"

enum { OTHER_OPTIONS = 4, MAX_OPTION_BYTES = 16 * 1024, MAX_NAMES_BYTES = 4 * 1024 };

struct questions {
    bool of_policy, of_packages;
};

static bool has_parser(const struct language *language)
{
    return language->inspector == INSPECTOR_PYTHON || language->inspector == INSPECTOR_NODE;
}

static void add_option(struct attempt *attempt, struct strings *options, const struct buf *text)
{
    options->items[options->count++] = arena_copy(&attempt->arena, buf_span(text));
}

/* With room for `more`. */
static struct strings begin_options(struct attempt *attempt, size_t more)
{
    struct strings options = {
        .items = arena_alloc(&attempt->arena, (OTHER_OPTIONS + more) * sizeof *options.items)};
    if (attempt->session ? attempt->session->resolved.len > 0 : attempt->spec.packages.path != NULL)
        options.items[options.count++] = "dependencies";
    if (attempt->policy == POLICY_RESTRICTED) {
        struct strings modules = attempt->config->policy.restricted_modules;
        AUTO_BUF struct buf text = {.max = MAX_OPTION_BYTES};
        buf_add_text(&text, "restricted=");
        for (size_t i = 0; i < modules.count; i++)
            buf_printf(&text, "%s%s", i ? "," : "", modules.items[i]);
        add_option(attempt, &options, &text);
    }
    return options;
}

struct strings inspection_run_options(struct attempt *attempt)
{
    return begin_options(attempt, 0);
}

static struct strings inspector_options(struct attempt *attempt, struct questions asks)
{
    const struct installer *installer = attempt->job->language->installer;
    struct strings companions = asks.of_packages ? installer->companions : (struct strings){0};
    struct strings options = begin_options(attempt, companions.count);
    if (attempt->session) {
        /* A kernel looks for this word first. */
        options.items[options.count++] = options.items[0];
        options.items[0] = "inspect";
    }
    if (asks.of_policy)
        options.items[options.count++] = "calls";
    for (size_t i = 0; i < companions.count; i++) {
        const char *entry = companions.items[i];
        const char *equals = strchr(entry, '=');
        AUTO_BUF struct buf text = {.max = KIB};
        if (equals &&
            buf_printf(&text, "companion=%.*s:%s", (int)(equals - entry), entry, equals + 1))
            add_option(attempt, &options, &text);
    }
    return options;
}

static struct questions choose_questions(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct session *session = attempt->session;
    if (!has_parser(job->language))
        return (struct questions){.of_policy = attempt->policy != POLICY_OFF};
    bool suspect =
        attempt->policy == POLICY_WARN && ((session && session->needs_watching) ||
                                           prescan_may_break_rules(job, &attempt->config->rules));
    if (session)
        session->needs_watching |= suspect;
    return (struct questions){
        .of_policy = suspect || attempt->policy >= POLICY_ENFORCE,
        .of_packages =
            job->auto_dependencies && job->language->installer && prescan_may_need_packages(job),
    };
}

static bool gather_facts(struct attempt *attempt, struct questions asks, struct execution *reading)
{
    struct run_options options = {attempt->config->policy.timeout_ms, attempt->delivery->cancel_fd,
                                  .options = inspector_options(attempt, asks)};
    bool ok = attempt->session ? session_run_turn(attempt->session, attempt->job, &options, reading,
                                                  attempt->err)
                               : lease_inspect(&attempt->lease, &options, reading, attempt->err);
    if (!ok)
        return attempt_lose_sandbox(attempt);
    attempt->delivery->state_lost |= reading->state_lost;
    if (reading->status == STATUS_CANCELLED) {
        result_cancel(&attempt->result);
        return false;
    }
    if (reading->starved) {
        result_fail_starved(&attempt->result);
        return false;
    }
    struct span list = {0};
    struct error ignored = {0};
    bool readable = reading->facts.data && json_check(reading->facts, &list, &ignored) &&
                    json_type_of(list) == JSON_ARRAY;
    reading->facts = readable ? list : (struct span){0};
    return true;
}

static void note_optional(struct delivery *delivery, const char *module, const char *package)
{
    delivery->optional_names.max = MAX_NAMES_BYTES;
    missing_import_add_name(&delivery->optional_names, span_of(module));
    missing_import_add_name(&delivery->optional_names, package_name(package));
}

/* Returns whether there is more to install. */
static bool add_imported_packages(struct attempt *attempt, struct span list)
{
    struct delivery *delivery = attempt->delivery;
    const struct installer *installer = attempt->job->language->installer;
    bool grew = false;
    for (struct facts fact = {attempt->job, .members.rest = list}; facts_next(&fact);) {
        bool optional = fact_is(&fact, "optional");
        if (!optional && !fact_is(&fact, "missing"))
            continue;
        const char *package = catalog_find(attempt->config, installer, fact.name, &fact.arena);
        if (!package && !optional)
            findings_add(&delivery->findings, "missing_dependency", fact.place,
                         "%.200s is not installed, and does not install by itself; if it is a real "
                         "package, name it in `dependencies`",
                         fact.name);
        bool tried = package && optional && attempt->session &&
                     strings_have(attempt->session->packages.optional, package);
        if (!package || tried || !package_set_add_imported(&delivery->packages, package, optional))
            continue;
        grew = true;
        if (optional)
            note_optional(delivery, fact.name, package);
    }
    return grew;
}

static bool enforce(struct attempt *attempt)
{
    const struct findings *findings = &attempt->delivery->findings;
    return attempt->policy < POLICY_ENFORCE || !findings->violation ||
           attempt_refuse(attempt, STATUS_REJECTED, "policy_violation",
                          "the policy refuses this code: %s. See `findings`, and do without what "
                          "they name",
                          findings->first_violation);
}

bool step_inspect(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    if (delivery->inspected)
        return enforce(attempt);
    struct questions asks = choose_questions(attempt);
    AUTO_EXECUTION struct execution reading = execution_create(KIB);
    if (has_parser(attempt->job->language) && (asks.of_policy || asks.of_packages) &&
        !gather_facts(attempt, asks, &reading))
        return false;
    delivery->inspected = true;
    if (asks.of_policy)
        policy_check(attempt->pipeline->services.rules, attempt->job, attempt->policy,
                     reading.facts, &delivery->findings);
    if (!enforce(attempt))
        return false;
    if (!asks.of_packages || !add_imported_packages(attempt, reading.facts))
        return true;
    lease_end(&attempt->lease);
    return step_provide_packages(attempt) && (attempt->session || step_lease(attempt));
}
