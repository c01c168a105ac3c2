#include "pipeline/interpreter_steps.h"

#include <string.h>

#include "common/glob.h"
#include "common/json_write.h"
#include "pipeline/claim_and_record.h"
#include "pipeline/session_steps.h"
#include "session/interpreter_calls.h"

enum { START_TIMEOUT_MS = 60000 };
/* JSON can make a text six times longer. */
enum { LIST_ENTRY_BYTES = 6 * (2 * MAX_ID_BYTES + 2 * MAX_FILE_PATH) };

/* The language whose default interpreter has that name, or NULL. */
static const struct language *find_default(const struct config *config, const char *name)
{
    const struct language *language = config_find_language(config, name, &(struct error){0});
    return language && language->kernel.count && strcmp(language->name, name) == 0 ? language
                                                                                   : NULL;
}

const struct language *interpreter_language(const struct config *config, struct session *session,
                                            const char *name)
{
    const struct interpreter *found = interpreters_find(&session->interpreters, name);
    return found ? found->language : find_default(config, name);
}

static bool check_named(const struct attempt *attempt, struct session *session,
                        struct outcome *outcome)
{
    const struct job *step = attempt->job;
    const struct language *language =
        interpreter_language(attempt->config, session, step->interpreter);
    if (!language)
        return outcome_fail(outcome, STATUS_INVALID, "interpreter_not_found",
                            "the session has no interpreter \"%s\"; start it with "
                            "interpreter.start",
                            step->interpreter);
    if (language->default_version != step->language->default_version)
        return outcome_fail(outcome, STATUS_INVALID, "invalid_job",
                            "language: the interpreter \"%s\" runs %s; leave the field out",
                            step->interpreter, language->name);
    return true;
}

static bool is_shell_name(const char *variable)
{
    /* The kernel's own, those whose value Bash would evaluate, and those that are read-only. */
    static const char *reserved[] = {
        "__sandq_*",   "RANDOM=*",   "SRANDOM=*",       "OPTIND=*", "HISTCMD=*",
        "SECONDS=*",   "BASHPID=*",  "UID=*",           "EUID=*",   "PPID=*",
        "SHELLOPTS=*", "BASHOPTS=*", "BASH_VERSINFO=*",
    };
    size_t len =
        strspn(variable, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return variable[len] == '=' && (*variable < '0' || *variable > '9') &&
           !glob_any_matches((struct strings){.items = reserved, .count = ARRAY_LEN(reserved)},
                             variable);
}

static bool check_variables(const struct job *turn, struct outcome *outcome)
{
    if (turn->env.count && !language_has_built_in_kernel(turn->language))
        return outcome_fail(outcome, STATUS_INVALID, "invalid_job",
                            "env: a turn in %s cannot set it; give it to session.open",
                            turn->language->name);
    for (size_t i = 0; turn->language->inspector == INSPECTOR_BASH && i < turn->env.count; i++) {
        const char *variable = turn->env.items[i];
        if (!is_shell_name(variable))
            return outcome_fail(
                outcome, STATUS_INVALID, "invalid_job",
                "env: a running Bash cannot set \"%.*s\"; choose a name of letters, "
                "digits and _ that is not one of Bash's own",
                (int)MIN(strcspn(variable, "="), MAX_ID_BYTES), variable);
    }
    return true;
}

bool interpreter_check_turn(const struct attempt *attempt, struct session *session,
                            struct outcome *outcome)
{
    const struct job *turn = attempt->job;
    return (!turn->interpreter || check_named(attempt, session, outcome)) &&
           check_variables(turn, outcome);
}

static bool report_failed_start(enum op op, const struct interpreter *interpreter,
                                const struct execution *turn, struct outcome *outcome)
{
    const struct language *language = interpreter->language;
    const char *code = op == OP_TURN ? "turn_refused" : "interpreter_refused";
    const char *why = buf_text(&turn->streams[STREAM_STDERR].head);
    if (turn->status == STATUS_CANCELLED) {
        result_cancel(&outcome->result);
        return false;
    }
    if (turn->status == STATUS_INVALID && turn->exit_code == EXIT_NO_PROGRAM)
        return outcome_fail(outcome, STATUS_INVALID, "invalid_job",
                            "language: the session's image has no `%s`, so it cannot run %s; open "
                            "a session with an `image` that has, such as sandq.local/workspace",
                            language->kernel.items[0], language->name);
    if (turn->status == STATUS_INVALID && turn->exit_code == EXIT_NO_FOLDER)
        return outcome_fail(outcome, STATUS_INVALID, code, "%s", why);
    return outcome_fail(outcome, STATUS_INVALID, code,
                        "the interpreter \"%s\" could not be started (%.600s); if the session is "
                        "short of memory or processes, stop another",
                        interpreter->name, *why ? why : status_name(turn->status));
}

static bool start(const struct attempt *attempt, struct session *session,
                  const struct interpreter *interpreter, struct outcome *outcome)
{
    struct run_options options = {
        .timeout_ms = START_TIMEOUT_MS,
        .cancel_fd = attempt->delivery->cancel_fd,
        /* It imports from its own folder, and only the working folder is inspected. */
        .only_in_work = step_enforces_files(attempt, session),
    };
    AUTO_EXECUTION struct execution turn = execution_create(KIB);
    if (!session_start_interpreter(session, interpreter, options, &turn, outcome->err))
        return outcome_sandbox_failed(outcome);
    return turn.status == STATUS_OK ||
           report_failed_start(attempt->job->op, interpreter, &turn, outcome);
}

static bool stop(struct session *session, struct interpreter *interpreter, struct outcome *outcome)
{
    session_note_change(session);
    return session_stop_interpreter(session, interpreter, outcome->err) ||
           outcome_sandbox_failed(outcome);
}

static bool stop_and_remove(struct session *session, struct interpreter *interpreter,
                            struct outcome *outcome)
{
    if (!stop(session, interpreter, outcome))
        return false;
    if (interpreter->id != OWN_INTERPRETER_ID)
        interpreters_remove(&session->interpreters, interpreter);
    session_fit_interpreters(session);
    return true;
}

static struct interpreter *add_and_start(const struct attempt *attempt, struct session *session,
                                         const char *name, const char *cwd, struct outcome *outcome)
{
    struct interpreter model = {.name = name, .language = attempt->job->language, .cwd = cwd};
    session_note_change(session);
    struct interpreter *added = interpreters_add(&session->interpreters, model);
    if (!added) {
        result_fail(&outcome->result, STATUS_REJECTED, "too_many_interpreters",
                    "the session has %d interpreters, which is the most; stop one", MAX_KERNELS);
        return NULL;
    }
    if (start(attempt, session, added, outcome))
        return added;
    if (outcome->state != OUTCOME_SANDBOX_FAILED)
        stop_and_remove(session, added, outcome);
    return NULL;
}

struct interpreter *interpreter_of_turn(const struct job *turn, struct session *session)
{
    return interpreters_find(&session->interpreters, turn->interpreter ?: turn->language->name);
}

struct interpreter *interpreter_for_turn(const struct attempt *attempt, struct session *session,
                                         struct outcome *outcome)
{
    return interpreter_of_turn(attempt->job, session)
               ?: add_and_start(attempt, session, attempt->job->language->name, NULL, outcome);
}

static bool prepare_start(const struct attempt *attempt, struct session *session,
                          struct outcome *outcome)
{
    return step_check_not_restricted(attempt, outcome) &&
           step_charge_limit(attempt, session, outcome) && claim_begin_change(attempt, outcome);
}

static bool serve_start(const struct attempt *attempt, struct session *session,
                        struct outcome *outcome)
{
    const struct job *step = attempt->job;
    if (interpreter_language(attempt->config, session, step->interpreter))
        return outcome_fail(outcome, STATUS_INVALID, "interpreter_exists",
                            "%s \"%s\"; choose another name",
                            find_default(attempt->config, step->interpreter)
                                ? "a language's default interpreter is named"
                                : "the session already has an interpreter",
                            step->interpreter);
    return prepare_start(attempt, session, outcome) &&
           add_and_start(attempt, session, step->interpreter, step->process.cwd, outcome);
}

static bool serve_restart(const struct attempt *attempt, struct session *session,
                          struct outcome *outcome)
{
    const char *name = attempt->job->interpreter;
    if (!check_named(attempt, session, outcome) || !prepare_start(attempt, session, outcome))
        return false;
    struct interpreter *found = interpreters_find(&session->interpreters, name);
    if (!found)
        return add_and_start(attempt, session, name, NULL, outcome);
    return stop(session, found, outcome) && start(attempt, session, found, outcome);
}

/* It is how a session gets memory back, so it needs none. */
static bool serve_stop(const struct attempt *attempt, struct session *session,
                       struct outcome *outcome)
{
    if (!check_named(attempt, session, outcome) || !claim_begin_change(attempt, outcome))
        return false;
    struct interpreter *found =
        interpreters_find(&session->interpreters, attempt->job->interpreter);
    return !found || stop_and_remove(session, found, outcome);
}

static void put_entry(struct buf *out, const char *name, const char *language, const char *cwd)
{
    out->max = out->len + LIST_ENTRY_BYTES;
    json_open_object(out, NULL);
    json_put_text(out, "interpreter", name);
    json_put_text(out, "language", language);
    json_put_text(out, "cwd", cwd);
    json_close_object(out);
}

static bool list_defaults(const struct attempt *attempt, struct session *session, struct buf *out,
                          struct outcome *outcome)
{
    AUTO_CALL struct sandbox *call = step_open_call(attempt, session, outcome);
    for (size_t i = 0; call && i < attempt->config->languages.count; i++) {
        const struct language *language = attempt->config->languages.items[i];
        bool is_found = language == session->language->default_version;
        if (!is_found && language->kernel.count &&
            !session_find_language(session, call, language, &is_found, outcome->err))
            return outcome_sandbox_failed(outcome);
        if (is_found)
            put_entry(out, language->name, language->name,
                      session->spec.home[0] ? session->spec.home : WORK_FOLDER);
    }
    return call;
}

static bool serve_list(const struct attempt *attempt, struct session *session,
                       struct outcome *outcome)
{
    AUTO_BUF struct buf list = {.max = KIB};
    json_open_array(&list, NULL);
    if (!list_defaults(attempt, session, &list, outcome))
        return false;
    struct interpreter_copies all = interpreters_copy(&session->interpreters, &outcome->arena);
    for (const struct interpreter *each = all.items; each < all.items + all.count; each++)
        if (each->cwd)
            put_entry(&list, each->name, each->language->name, each->cwd);
    json_close_array(&list);
    outcome->result.interpreters = span_of(arena_copy(&outcome->arena, buf_span(&list)));
    return true;
}

static bool dispatch(const struct attempt *attempt, struct session *session,
                     struct outcome *outcome)
{
    switch (attempt->job->op) {
    case OP_INTERPRETER_START:
        return serve_start(attempt, session, outcome);
    case OP_INTERPRETER_RESTART:
        return serve_restart(attempt, session, outcome);
    case OP_INTERPRETER_STOP:
        return serve_stop(attempt, session, outcome);
    default:
        return serve_list(attempt, session, outcome);
    }
}

void interpreter_step_run(const struct attempt *attempt, struct session *session,
                          struct outcome *outcome)
{
    if (!dispatch(attempt, session, outcome))
        return;
    outcome->result.execution.ran = true;
    if (op_changes_interpreters(attempt->job->op))
        outcome->result.execution.usage.cpu_us = session_take_cpu_us(session);
}
