#include "replay/skip.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/json.h"
#include "job/result.h"

struct replay_skip skip_because(const char *reason, const char *format, ...)
{
    struct replay_skip skip = {.reason = reason};
    va_list args;
    va_start(args, format);
    vsnprintf(skip.message, sizeof skip.message, format, args);
    va_end(args);
    return skip;
}

static bool ran_to_its_end(enum status status)
{
    return status_is_final(status) && status != STATUS_CANCELLED;
}

static bool asks_for_network(struct span job)
{
    AUTO_ARENA struct arena arena = {0};
    struct span network = json_get(job, "network");
    return json_type_of(network) != JSON_NULL && !span_is(json_string(network, &arena), "none");
}

/* NULL if it had none. */
static const char *side_effect_of(struct span job, const struct result_view *result)
{
    struct access_view access = access_view_decode(result->access_json);
    if (asks_for_network(job) || access.has_network)
        return "the network";
    if (json_count(json_get(job, "secrets")) || access.has_secrets)
        return "secrets";
    /* The job only names its volumes. One that the result does not show as read-only may not be. */
    if (access.may_write_volumes || (json_count(json_get(job, "volumes")) && !access.has_volumes))
        return "a writable volume";
    return NULL;
}

/* A step's packages and files are in the session before the policy can refuse it. */
static bool brought_anything(struct span job, const struct result_view *result)
{
    return json_count(json_get(job, "files")) || result->has_dependencies;
}

static bool may_change_session(enum op op)
{
    if (op_is_file_step(op))
        return op_changes_files(op);
    if (op_is_interpreter_step(op))
        return op_changes_interpreters(op);
    return op != OP_SNAPSHOT && op != OP_PAUSE && op != OP_PROCESS_READ && op != OP_PROCESS_LIST;
}

/* What a session says of its files is an answer like any other, and may follow part of a change. */
static bool is_answer_about_file(const struct record *record, const struct result_view *result)
{
    enum op op = record_op(record);
    return result_view_has_error(result, "file_refused") && (op == OP_TURN || op_is_file_step(op));
}

static struct replay_skip skip_unless_ended(const struct record *record,
                                            const struct result_view *result)
{
    const char *name = record->fields[RECORD_STATUS].data;
    enum status status = STATUS_OK;
    if (!status_parse(name, &status))
        return skip_because("no_result", "this attempt has no result: it is %s", name);
    if (starts_with(result->error_message ?: "", TURN_STOPPED_WITH_WORKER))
        return skip_because("no_result", "it was cut short, since its worker had to stop");
    if (ran_to_its_end(status) || is_answer_about_file(record, result))
        return (struct replay_skip){0};
    struct replay_skip skip = skip_because("no_result", "it did not run to its end: %s", name);
    skip.changed_nothing = !record->fields[RECORD_EXIT_CODE].data &&
                           status != STATUS_SYSTEM_ERROR &&
                           !brought_anything(record_object(record, RECORD_JOB), result);
    return skip;
}

struct replay_skip skip_of_record(const struct record *record, bool allows_side_effects)
{
    const struct span *fields = record->fields;
    AUTO_ARENA struct arena arena = {0};
    struct span job = record_object(record, RECORD_JOB);
    struct result_view result = result_view_decode(record_object(record, RECORD_RESULT), &arena);
    struct replay_skip skip = skip_unless_ended(record, &result);
    if (skip.reason) {
        enum op op = record_op(record);
        bool opens_again = op == OP_OPEN &&
                           record_int(record, RECORD_RUN) != record_int(record, RECORD_SESSION_RUN);
        if (opens_again || !may_change_session(op))
            skip.changed_nothing = true;
        return skip;
    }
    if (span_is(fields[RECORD_OP], "session.hosts"))
        return skip_because("not_applicable", "it only records the hosts that a session reached");
    if (!job.data || !result.json.data)
        return skip_because("erased", "its content was erased");
    if (span_is(json_get(job, "live"), "true"))
        return skip_because("live_input",
                            "its stdin and signals came while it ran, and their timing counts");
    /* Sent as it stands, it would act on the user's own session. */
    if (json_type_of(json_get(job, "session")) != JSON_NULL && !fields[RECORD_SESSION_RUN].data)
        return skip_because("session_incomplete", "the audit lacks the opening of its session");
    const char *effect = allows_side_effects ? NULL : side_effect_of(job, &result);
    if (effect)
        return skip_because("side_effects", "it had %s; --side-effects runs it all the same",
                            effect);
    return (struct replay_skip){0};
}

struct replay_skip skip_of_changes(const struct record *record,
                                   const struct replay_changes *changes)
{
    if (!changes->compare.data && !changes->checker.data)
        return (struct replay_skip){0};
    struct span job = record_object(record, RECORD_JOB);
    if (json_type_of(json_get(job, "cases")) == JSON_NULL)
        return skip_because("not_applicable", "it has no cases, and so no output to judge");
    if (changes->compare.data && span_is(json_get(json_get(job, "checker"), "interactive"), "true"))
        return skip_because("not_applicable", "it is interactive, and so needs a checker");
    return (struct replay_skip){0};
}

struct replay_skip skip_of_result(const struct result_view *result)
{
    /* A session's file that could be read or written then, and cannot now, is a difference. */
    if (ran_to_its_end(result->status) || result_view_has_error(result, "file_refused"))
        return (struct replay_skip){0};
    const char *message = result->error_message ?: "";
    if (result_view_has_error(result, "image_unavailable"))
        return skip_because("image_gone", "%s", message);
    return skip_because("replay_failed", "the replay ended as %s: %s", result->status_text,
                        message);
}

struct replay_skip skip_of_original(const struct record *record)
{
    if (record->fields[RECORD_RESULT].data)
        return (struct replay_skip){0};
    return skip_because("erased", "its content was erased");
}
