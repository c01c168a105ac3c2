#include "replay/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "job/status.h"

struct replay_skip skip_because(const char *reason, const char *format, ...)
{
    struct replay_skip skip = {.reason = reason};
    va_list args;
    va_start(args, format);
    vsnprintf(skip.message, sizeof skip.message, format, args);
    va_end(args);
    return skip;
}

static bool is_answer(enum status status)
{
    return status_binds_id(status) && status != STATUS_CANCELLED;
}

static bool opens_network(struct span settings)
{
    AUTO_ARENA struct arena arena = {0};
    struct span network = json_get(settings, "network");
    return json_type_of(network) != JSON_NULL && !span_is(json_string(network, &arena), "none");
}

/* The job only names its volumes. One that the result does not show as read-only may not be. */
static bool may_write_volumes(struct span job, struct span access)
{
    struct json_members volume = {.rest = json_get(access, "volumes")};
    if (json_count(json_get(job, "volumes")) && !json_count(volume.rest))
        return true;
    while (json_next(&volume))
        if (!span_is(json_get(volume.value, "writable"), "false"))
            return true;
    return false;
}

static const char *side_effect_of(struct span job, struct span result)
{
    struct span access = json_get(result, "access");
    if (opens_network(job) || opens_network(access))
        return "the network";
    if (json_count(json_get(job, "secrets")) || json_count(json_get(access, "secrets")))
        return "secrets";
    return may_write_volumes(job, access) ? "a writable volume" : NULL;
}

/* A step's packages and files are in the session before the policy can refuse it. */
static bool brought_anything(const struct record *record)
{
    return json_count(json_get(record_object(record, RECORD_JOB), "files")) ||
           json_get(record_object(record, RECORD_RESULT), "dependencies").data;
}

struct replay_skip skip_of_record(const struct record *record, bool allows_side_effects)
{
    const struct span *fields = record->fields;
    const char *name = fields[RECORD_STATUS].data;
    enum status status = STATUS_OK;
    if (!status_parse(name, &status))
        return skip_because("no_result", "this attempt has no result: it is %s", name);
    if (!is_answer(status)) {
        struct replay_skip skip = skip_because("no_result", "it did not run to its end: %s", name);
        skip.changed_nothing = !fields[RECORD_EXIT_CODE].data && status != STATUS_SYSTEM_ERROR &&
                               !brought_anything(record);
        return skip;
    }
    struct span job = record_object(record, RECORD_JOB);
    struct span result = record_object(record, RECORD_RESULT);
    if (!job.data || !result.data)
        return skip_because("erased", "its content was erased");
    /* Sent as it stands, it would act on the user's own session. */
    if (json_type_of(json_get(job, "session")) != JSON_NULL && !fields[RECORD_SESSION_RUN].data)
        return skip_because("session_incomplete", "the audit lacks the opening of its session");
    const char *effect = allows_side_effects ? NULL : side_effect_of(job, result);
    if (effect)
        return skip_because("side_effects", "it had %s; --side-effects runs it all the same",
                            effect);
    return (struct replay_skip){0};
}

struct replay_skip skip_of_result(struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    const char *name = json_string(json_get(result, "status"), &arena).data ?: "";
    enum status status = STATUS_OK;
    if (status_parse(name, &status) && is_answer(status))
        return (struct replay_skip){0};
    struct span error = json_get(result, "error");
    const char *message = json_string(json_get(error, "message"), &arena).data ?: "";
    /* A session's file that could be read or written then, and cannot now, is a difference. */
    if (span_is(json_get(error, "code"), "\"file_refused\""))
        return (struct replay_skip){0};
    if (span_is(json_get(error, "code"), "\"image_unavailable\""))
        return skip_because("image_gone", "%s", message);
    return skip_because("replay_failed", "the replay ended as %s: %s", name, message);
}

static void put_identity(struct buf *out, const char *tenant, const struct replay_target *target)
{
    json_put_text(out, "id", target->id);
    json_put_text(out, "tenant", tenant);
    json_put_int(out, "replay_of", target->original);
    if (target->session)
        json_put_text(out, "session", target->session);
}

/* Adds what the run had in place of what the job asked for. The other steps of a session take
 * their image and limits from its opening. */
static void put_pins(struct buf *out, const struct record *record,
                     const struct replay_target *target)
{
    struct span result = record_object(record, RECORD_RESULT);
    struct span resolved = json_get(json_get(result, "dependencies"), "resolved");
    bool opens = span_is(record->fields[RECORD_OP], "session.open");
    bool runs = span_is(record->fields[RECORD_OP], "run") || !record->fields[RECORD_OP].data;
    if (json_count(resolved) && (opens || runs))
        json_put_raw(out, "dependencies", resolved);
    if (target->session && !opens)
        return;
    const char *image = target->image ?: record->fields[RECORD_IMAGE].data;
    if (image)
        json_put_text(out, "image", image);
    if (record->fields[RECORD_LIMITS].data)
        json_put_raw(out, "limits", record->fields[RECORD_LIMITS]);
}

void replay_job_build(const struct record *record, const struct replay_target *target,
                      struct buf *out)
{
    AUTO_BUF struct buf own = {.max = out->max};
    json_open_object(&own, NULL);
    put_identity(&own, record->fields[RECORD_TENANT].data, target);
    put_pins(&own, record, target);
    buf_add_span(out, buf_span(&own));
    json_close_object(&own);

    AUTO_ARENA struct arena arena = {0};
    for (struct json_members it = {.rest = record_object(record, RECORD_JOB)}; json_next(&it);) {
        const char *name = json_string(it.key, &arena).data;
        if (!json_get(buf_span(&own), name).data && strcmp(name, "deadline") != 0 &&
            strcmp(name, "stream") != 0)
            json_put_member(out, it.key, it.value);
    }
    json_close_object(out);
}

void replay_job_close(const char *tenant, const struct replay_target *target, struct buf *out)
{
    json_open_object(out, NULL);
    json_put_text(out, "op", "session.close");
    put_identity(out, tenant, target);
    json_close_object(out);
}
