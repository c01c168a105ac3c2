#include "pipeline/inspection.h"

#include <stdatomic.h>
#include <string.h>

#include "common/json.h"
#include "pipeline/admission.h"
#include "pipeline/case_inspection.h"
#include "pipeline/packages.h"
#include "policy/prescan.h"
#include "session/packages.h"

enum { MAX_OPTION_BYTES = 16 * 1024 };

/* Why the source is to be read, if at all. */
struct inspection_goals {
    bool policy, packages;
};

static bool has_parser(const struct language *language)
{
    return language->inspector == INSPECTOR_PYTHON || language->inspector == INSPECTOR_NODE;
}

struct strings launcher_options(const struct attempt *attempt, bool has_packages,
                                struct arena *arena)
{
    struct strings options = {0};
    if (has_packages)
        arena_append_copy(arena, &options, "dependencies");
    if (admission_policy(attempt->job, attempt->config) == POLICY_RESTRICTED) {
        struct strings modules = attempt->config->policy.restricted_modules;
        AUTO_BUF struct buf text = {.max = MAX_OPTION_BYTES};
        buf_add_text(&text, "restricted=");
        for (size_t i = 0; i < modules.count; i++)
            buf_printf(&text, "%s%s", i ? "," : "", modules.items[i]);
        arena_append_copy(arena, &options, buf_text(&text));
    }
    return options;
}

static void add_companions(struct strings *options, struct strings companions, struct arena *arena)
{
    struct strings added = {.items = arena_alloc(arena, companions.count * sizeof *added.items)};
    for (size_t i = 0; i < companions.count; i++) {
        const char *entry = companions.items[i];
        const char *equals = strchr(entry, '=');
        AUTO_BUF struct buf text = {.max = KIB};
        if (equals &&
            buf_printf(&text, "companion=%.*s:%s", (int)(equals - entry), entry, equals + 1))
            added.items[added.count++] = arena_copy(arena, buf_span(&text));
    }
    arena_append_copies(arena, options, added);
}

/* `first` may be NULL. */
static struct run_options parser_options(const struct attempt *attempt, const char *first,
                                         struct inspection_goals goals, bool has_packages,
                                         struct arena *arena)
{
    struct strings options = {0};
    if (first)
        arena_append_copy(arena, &options, first);
    arena_append_copies(arena, &options, launcher_options(attempt, has_packages, arena));
    if (goals.policy)
        arena_append_copy(arena, &options, "calls");
    if (goals.packages)
        add_companions(&options, attempt->job->language->installer->companions, arena);
    return (struct run_options){
        .timeout_ms = attempt->config->policy.timeout_ms,
        .cancel_fd = attempt->delivery->cancel_fd,
        .options = options,
    };
}

/* Under `warn`, only suspect code goes to the parser. *suspect says whether earlier code was. */
static struct inspection_goals choose_goals(const struct attempt *attempt, _Atomic bool *suspect)
{
    const struct job *job = attempt->job;
    enum policy policy = admission_policy(job, attempt->config);
    if (!has_parser(job->language))
        return (struct inspection_goals){.policy = policy != POLICY_OFF};
    if (policy == POLICY_WARN && !*suspect && prescan_may_break_rules(job, &attempt->config->rules))
        *suspect = true;
    return (struct inspection_goals){
        .policy = policy >= POLICY_ENFORCE ||
                  (policy == POLICY_WARN && (*suspect || prescan_may_have_magics(job))),
        .packages =
            job->auto_dependencies && job->language->installer && prescan_may_need_packages(job),
    };
}

static bool needs_parser(const struct job *job, struct inspection_goals goals)
{
    return has_parser(job->language) && (goals.policy || goals.packages);
}

static bool check_parser_ran(const struct execution *parser, struct outcome *outcome)
{
    if (parser->status == STATUS_CANCELLED) {
        result_cancel(&outcome->result);
        return false;
    }
    if (parser->starved) {
        result_fail_starved(&outcome->result);
        return false;
    }
    return true;
}

/* Absent unless the parser left a JSON array. */
static struct span checked_facts(const struct execution *parser)
{
    struct span list = {0};
    struct error ignored = {0};
    if (parser->facts.data && json_check(parser->facts, &list, &ignored) &&
        json_type_of(list) == JSON_ARRAY)
        return list;
    return (struct span){0};
}

static bool check_added_variables(const struct attempt *attempt, struct outcome *outcome)
{
    struct refusal refusal = {0};
    admission_check_added_variables(attempt->job->env,
                                    admission_policy(attempt->job, attempt->config), &refusal);
    return !refusal.code ||
           outcome_fail(outcome, refusal.status, refusal.code, "%s", refusal.message);
}

static bool enforce_policy(const struct attempt *attempt, const struct findings *findings,
                           struct outcome *outcome)
{
    if (!findings->violation || admission_policy(attempt->job, attempt->config) < POLICY_ENFORCE)
        return true;
    return outcome_fail(outcome, STATUS_REJECTED, "policy_violation",
                        "the policy refuses this code: %s. See `findings`, and do without what "
                        "they name",
                        findings->first_violation);
}

/* `parser` is empty if there was no need to run it. `tried` is as for packages_add_imports. */
static bool use_facts(const struct attempt *attempt, struct inspection_goals goals,
                      const struct execution *parser, struct strings tried,
                      struct inspection *inspection, struct job_packages *packages,
                      struct outcome *outcome)
{
    if (!check_parser_ran(parser, outcome))
        return false;
    struct span facts = checked_facts(parser);
    inspection->done = true;
    if (goals.policy)
        policy_check(attempt->services->rules, attempt->job,
                     admission_policy(attempt->job, attempt->config), facts, &inspection->findings);
    if (!enforce_policy(attempt, &inspection->findings, outcome))
        return false;
    if (goals.packages)
        packages_add_imports(attempt, facts, tried, packages, &inspection->findings);
    return true;
}

bool inspect_job(const struct attempt *attempt, struct lease *lease, struct inspection *inspection,
                 struct job_packages *packages, struct outcome *outcome)
{
    if (inspection->done)
        return enforce_policy(attempt, &inspection->findings, outcome);
    _Atomic bool suspect = false;
    struct inspection_goals goals = choose_goals(attempt, &suspect);
    AUTO_EXECUTION struct execution parser = execution_create(KIB);
    if (needs_parser(attempt->job, goals)) {
        struct run_options options =
            parser_options(attempt, NULL, goals, lease->spec->packages.path, &outcome->arena);
        /* `require` takes a file of any name for JavaScript. */
        bool any_file_is_source = attempt->job->language->inspector == INSPECTOR_NODE &&
                                  admission_policy(attempt->job, attempt->config) >= POLICY_ENFORCE;
        if (!inspect_with_cases(lease, &options, any_file_is_source, &parser, outcome->err))
            return outcome_sandbox_failed(outcome);
    }
    return use_facts(attempt, goals, &parser, (struct strings){0}, inspection, packages, outcome);
}

/* What a session remembers of its files and earlier turns holds only for its own parser. */
static bool has_sessions_parser(const struct job *turn, const struct session *session)
{
    return turn->language->inspector == session->language->inspector;
}

/* A warning need not be repeated, nor a package sought again, for a file that is unchanged. Under
 * `enforce` each is read anyway, since code can change a file and keep its size and time. */
static void choose_files(const struct attempt *attempt, struct session *session,
                         struct inspection_goals goals, struct strings *options,
                         struct arena *arena)
{
    if (admission_policy(attempt->job, attempt->config) >= POLICY_ENFORCE)
        return;
    bool were_inspected = goals.policy && has_sessions_parser(attempt->job, session) &&
                          atomic_exchange(&session->files_are_inspected, true);
    /* To judge an import, it must know the session's own modules as they are now. */
    arena_append_copy(arena, options, were_inspected && !goals.packages ? "no_files" : "changed");
    if (goals.packages)
        arena_append_copy(arena, options, "packages");
}

bool inspect_turn(const struct attempt *attempt, struct session *session,
                  const struct interpreter *interpreter, struct inspection *inspection,
                  struct job_packages *packages, struct outcome *outcome)
{
    if (!check_added_variables(attempt, outcome))
        return false;
    if (inspection->done)
        return enforce_policy(attempt, &inspection->findings, outcome);
    _Atomic bool always = true;
    struct inspection_goals goals = choose_goals(
        attempt, has_sessions_parser(attempt->job, session) ? &session->needs_inspection : &always);
    AUTO_EXECUTION struct execution parser = execution_create(KIB);
    if (needs_parser(attempt->job, goals)) {
        /* A kernel takes a turn whose first option is this as one to read, and not to run. */
        bool has_packages = session_has_packages_for(session, interpreter->language);
        struct run_options options =
            parser_options(attempt, "inspect", goals, has_packages, &outcome->arena);
        choose_files(attempt, session, goals, &options.options, &outcome->arena);
        if (!session_run_turn(session, interpreter, attempt->job, &options, &parser, outcome->err))
            return outcome_sandbox_failed(outcome);
        if (parser.status == STATUS_INVALID)
            return outcome_fail(outcome, STATUS_INVALID, "turn_refused", "%s",
                                buf_text(&parser.streams[STREAM_STDERR].head));
        if (parser.state_lost)
            inspection->state_lost = true;
    }
    const struct session_volume *volume = session_volume_for(session, interpreter->language);
    if (goals.packages && !volume) {
        packages_note_missing(attempt, checked_facts(&parser), &inspection->findings);
        goals.packages = false;
    }
    struct strings tried = volume ? volume->packages.optional : (struct strings){0};
    return use_facts(attempt, goals, &parser, tried, inspection, packages, outcome);
}

bool inspect_restored_files(const struct attempt *attempt, const struct job *open,
                            struct session *session, struct interpreter interpreter,
                            bool *are_refused, struct error *err)
{
    enum policy policy = admission_policy(open, attempt->config);
    *are_refused = false;
    if (policy < POLICY_ENFORCE || !has_parser(interpreter.language))
        return true;
    interpreter.cwd = NULL; /* As for the load. */
    struct job turn = {
        .op = OP_TURN,
        .tenant = open->tenant,
        .language = interpreter.language,
        .home = open->home,
        .code = span_of(""),
    };
    struct attempt of_turn = *attempt;
    of_turn.job = &turn;
    AUTO_ARENA struct arena arena = {0};
    AUTO_EXECUTION struct execution parser = execution_create(KIB);
    struct run_options options =
        parser_options(&of_turn, "inspect", (struct inspection_goals){.policy = true},
                       session_has_packages_for(session, turn.language), &arena);
    if (!session_run_turn(session, &interpreter, &turn, &options, &parser, err))
        return false;
    if (parser.status == STATUS_CANCELLED || parser.starved)
        return error_set(err, ERR_SYSTEM, "the inspection of its files was cut short");
    struct findings findings = {0};
    policy_check(attempt->services->rules, &turn, policy, checked_facts(&parser), &findings);
    *are_refused = findings.violation;
    findings_free(&findings);
    return true;
}

bool inspect_command(const struct attempt *attempt, struct inspection *inspection,
                     struct outcome *outcome)
{
    if (!check_added_variables(attempt, outcome))
        return false;
    if (!inspection->done)
        policy_check(attempt->services->rules, attempt->job,
                     admission_policy(attempt->job, attempt->config), (struct span){0},
                     &inspection->findings);
    inspection->done = true;
    return enforce_policy(attempt, &inspection->findings, outcome);
}
