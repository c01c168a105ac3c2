#include "replay/job.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "job/result_view.h"
#include "replay/processes.h"

static void put_identity(struct buf *out, const char *tenant, const struct replay_target *target)
{
    json_put_text(out, "id", target->id);
    json_put_text(out, "tenant", tenant);
    json_put_int(out, "replay_of", target->original);
    if (target->session)
        json_put_text(out, "session", target->session);
}

/* Adds an object with the members of `changes`, and those of `recorded` that it lacks. */
static void put_changed(struct buf *out, const char *name, struct span recorded,
                        struct span changes)
{
    AUTO_ARENA struct arena arena = {0};
    json_open_object(out, name);
    for (struct json_members it = {.rest = changes}; json_next(&it);)
        json_put_member(out, it.key, it.value);
    for (struct json_members it = {.rest = recorded}; json_next(&it);)
        if (!json_get(changes, json_string(it.key, &arena).data).data)
            json_put_member(out, it.key, it.value);
    json_close_object(out);
}

/* A job has one of the two, so the other is set to null. */
static void put_way_of_judging(struct buf *out, struct span job,
                               const struct replay_changes *changes)
{
    if (!changes->compare.data && !changes->checker.data)
        return;
    json_put_raw(out, "compare", changes->compare);
    if (changes->checker_is_partial)
        put_changed(out, "checker", json_get(job, "checker"), changes->checker);
    else
        json_put_raw(out, "checker", changes->checker);
}

static void put_image(struct buf *out, const struct record *record, const char *version,
                      const struct replay_target *target)
{
    const char *image = target->image ?: record->fields[RECORD_IMAGE].data;
    if (image)
        json_put_text(out, "image", image);
    /* Another image is there to try another version, so the job's own is set to null. */
    if (target->image && json_get(record_object(record, RECORD_JOB), "version").data)
        json_put_text(out, "version", NULL);
    else if (!target->image && version)
        json_put_text(out, "version", version);
}

/* Adds what the run had in place of what the job asked for. The other steps of a session take
 * their image and limits from its opening, and a fork its image and packages from its checkpoint.
 */
static void put_pins(struct buf *out, const struct record *record,
                     const struct replay_target *target)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view result = result_view_decode(record_object(record, RECORD_RESULT), &arena);
    enum op op = record_op(record);
    bool forks = record_opens_fork(record);
    if (json_count(result.resolved_json) && !forks &&
        (op == OP_OPEN || op == OP_RUN || op == OP_TURN))
        json_put_raw(out, "dependencies", result.resolved_json);
    if (op == OP_PROCESS_READ)
        json_put_int(out, "wait_ms", target->wait_ms);
    if (op == OP_PROCESS_START && processes_start_wait_ms(record))
        json_put_int(out, "wait_ms", processes_start_wait_ms(record));
    /* Only a step that gave `pid` has that, and numbers differ from run to run. */
    if (json_get(result.json, "process").data) {
        json_put_raw(out, "process", json_get(result.json, "process"));
        json_put_text(out, "pid", NULL);
    }
    if (target->session && op != OP_OPEN)
        return;
    if (!forks)
        put_image(out, record, result.version, target);
    else if (target->from)
        json_put_text(out, "from", target->from);
    if (record->fields[RECORD_LIMITS].data || target->changes.limits.data)
        put_changed(out, "limits", record->fields[RECORD_LIMITS], target->changes.limits);
}

void replay_job_build(const struct record *record, const struct replay_target *target,
                      struct buf *out)
{
    out->max = MIB + record->fields[RECORD_JOB].len + record->fields[RECORD_RESULT].len +
               target->changes.compare.len + target->changes.checker.len;
    struct span job = record_object(record, RECORD_JOB);
    AUTO_BUF struct buf own = {.max = out->max};
    json_open_object(&own, NULL);
    put_identity(&own, record->fields[RECORD_TENANT].data, target);
    put_pins(&own, record, target);
    put_way_of_judging(&own, job, &target->changes);
    buf_add_span(out, buf_span(&own));
    json_close_object(&own);

    AUTO_ARENA struct arena arena = {0};
    for (struct json_members it = {.rest = job}; json_next(&it);) {
        const char *name = json_string(it.key, &arena).data;
        if (!json_get(buf_span(&own), name).data && strcmp(name, "deadline") != 0 &&
            strcmp(name, "stream") != 0)
            json_put_member(out, it.key, it.value);
    }
    json_close_object(out);
}

void replay_job_own_step(enum op op, const char *tenant, const struct replay_target *target,
                         struct buf *out)
{
    json_open_object(out, NULL);
    json_put_text(out, "op", op_name(op));
    put_identity(out, tenant, target);
    json_close_object(out);
}
