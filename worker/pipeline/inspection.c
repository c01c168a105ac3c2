/* Has the job's source read before any of it runs, then applies the policy and installs what it
 * imports. */
#include <string.h>

#include "deps/catalog.h"
#include "deps/missing_import.h"
#include "pipeline/attempt.h"
#include "policy/facts.h"
#include "policy/prescan.h"

enum { OTHER_OPTIONS = 4, MAX_OPTION_BYTES = 16 * 1024, MAX_NAMES_BYTES = 4 * 1024 };

struct questions {
    bool of_policy, of_packages;
};

static bool has_parser(const struct language *language)
{
    return language->inspector == INSPECTOR_PYTHON || language->inspector == INSPECTOR_NODE;
}

static void add_option(struct passage *passage, struct strings *options, const struct buf *text)
{
    options->items[options->count++] = arena_copy(&passage->arena, buf_span(text));
}

/* With room for `more`. */
static struct strings begin_options(struct passage *passage, size_t more)
{
    struct strings options = {
        .items = arena_alloc(&passage->arena, (OTHER_OPTIONS + more) * sizeof *options.items)};
    if (passage->session ? passage->session->resolved.len > 0 : passage->spec.packages.path != NULL)
        options.items[options.count++] = "dependencies";
    if (passage->policy == POLICY_RESTRICTED) {
        struct strings modules = passage->config->policy.restricted_modules;
        AUTO_BUF struct buf text = {.max = MAX_OPTION_BYTES};
        buf_add_text(&text, "restricted=");
        for (size_t i = 0; i < modules.count; i++)
            buf_printf(&text, "%s%s", i ? "," : "", modules.items[i]);
        add_option(passage, &options, &text);
    }
    return options;
}

struct strings inspection_run_options(struct passage *passage)
{
    return begin_options(passage, 0);
}

static struct strings inspector_options(struct passage *passage, struct questions asks)
{
    const struct installer *installer = passage->job->language->installer;
    struct strings companions = asks.of_packages ? installer->companions : (struct strings){0};
    struct strings options = begin_options(passage, companions.count);
    if (passage->session) {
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
            add_option(passage, &options, &text);
    }
    return options;
}

static struct questions choose_questions(struct passage *passage)
{
    const struct job *job = passage->job;
    struct session *session = passage->session;
    if (!has_parser(job->language))
        return (struct questions){.of_policy = passage->policy != POLICY_OFF};
    bool suspect =
        passage->policy == POLICY_WARN && ((session && session->needs_watching) ||
                                           sources_may_break_rules(job, &passage->config->rules));
    if (session)
        session->needs_watching |= suspect;
    return (struct questions){
        .of_policy = suspect || passage->policy >= POLICY_ENFORCE,
        .of_packages =
            job->auto_dependencies && job->language->installer && sources_may_need_packages(job),
    };
}

static bool gather_facts(struct passage *passage, struct questions asks, struct execution *reading)
{
    struct run_order order = {passage->config->policy.timeout_ms, passage->ticket->cancel_fd,
                              .options = inspector_options(passage, asks)};
    bool ok = passage->session
                  ? session_run_turn(passage->session, passage->job, &order, reading, passage->err)
                  : performance_inspect(&passage->performance, &order, reading, passage->err);
    if (!ok)
        return passage_lose_sandbox(passage);
    passage->ticket->state_lost |= reading->state_lost;
    if (reading->status == STATUS_CANCELLED) {
        result_cancel(&passage->result);
        return false;
    }
    if (reading->starved) {
        result_fail_starved(&passage->result);
        return false;
    }
    struct span list = {0};
    struct error ignored = {0};
    bool readable = reading->facts.data && json_check(reading->facts, &list, &ignored) &&
                    json_type_of(list) == JSON_ARRAY;
    reading->facts = readable ? list : (struct span){0};
    return true;
}

static void note_optional(struct ticket *ticket, const char *module, const char *package)
{
    ticket->optional_names.max = MAX_NAMES_BYTES;
    complaint_add_name(&ticket->optional_names, span_of(module));
    complaint_add_name(&ticket->optional_names, package_name(package));
}

/* Returns whether there is more to install. */
static bool add_imported_packages(struct passage *passage, struct span list)
{
    struct ticket *ticket = passage->ticket;
    const struct installer *installer = passage->job->language->installer;
    bool grew = false;
    for (struct facts fact = {passage->job, .members.rest = list}; facts_next(&fact);) {
        bool optional = fact_is(&fact, "optional");
        if (!optional && !fact_is(&fact, "missing"))
            continue;
        const char *package = catalog_find(passage->config, installer, fact.name, &fact.arena);
        if (!package && !optional)
            findings_add(&ticket->findings, "missing_dependency", fact.place,
                         "%.200s is not installed, and does not install by itself; if it is a real "
                         "package, name it in `dependencies`",
                         fact.name);
        bool tried = package && optional && passage->session &&
                     strings_have(passage->session->packages.optional, package);
        if (!package || tried || !package_set_add_imported(&ticket->packages, package, optional))
            continue;
        grew = true;
        if (optional)
            note_optional(ticket, fact.name, package);
    }
    return grew;
}

static bool enforce(struct passage *passage)
{
    const struct findings *findings = &passage->ticket->findings;
    return passage->policy < POLICY_ENFORCE || !findings->violation ||
           passage_refuse(passage, STATUS_REJECTED, "policy_violation",
                          "the policy refuses this code: %s. See `findings`, and do without what "
                          "they name",
                          findings->first_violation);
}

bool step_inspect(struct passage *passage)
{
    struct ticket *ticket = passage->ticket;
    if (ticket->inspected)
        return enforce(passage);
    struct questions asks = choose_questions(passage);
    AUTO_EXECUTION struct execution reading = execution_create(KIB);
    if (has_parser(passage->job->language) && (asks.of_policy || asks.of_packages) &&
        !gather_facts(passage, asks, &reading))
        return false;
    ticket->inspected = true;
    if (asks.of_policy)
        policy_judge(passage->pipeline->runner.rulebook, passage->job, passage->policy,
                     reading.facts, &ticket->findings);
    if (!enforce(passage))
        return false;
    if (!asks.of_packages || !add_imported_packages(passage, reading.facts))
        return true;
    performance_end(&passage->performance);
    return step_provide_packages(passage) && (passage->session || step_lease(passage));
}
