#include "replay/job.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "job/result_view.h"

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
    AUTO_ARENA struct arena arena = {0};
    struct result_view result = result_view_decode(record_object(record, RECORD_RESULT), &arena);
    bool opens = span_is(record->fields[RECORD_OP], "session.open");
    bool runs = span_is(record->fields[RECORD_OP], "run") || !record->fields[RECORD_OP].data;
    if (json_count(result.resolved_json) && (opens || runs))
        json_put_raw(out, "dependencies", result.resolved_json);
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
