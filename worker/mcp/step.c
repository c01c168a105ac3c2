#include "mcp/step.h"

#include "client/job_sender.h"
#include "common/json.h"
#include "common/json_write.h"

struct buf *mcp_step_begin(struct mcp_step *step, enum op op, const struct config *config)
{
    mcp_step_free(step);
    *step = (struct mcp_step){.op = op, .fields.max = config_max_message(config)};
    json_open_object(&step->fields, NULL);
    return &step->fields;
}

bool mcp_step_end(struct mcp_step *step, struct error *err)
{
    json_close_object(&step->fields);
    if (step->fields.overflowed)
        return error_set(err, ERR_TOO_LARGE, "the job is larger than %zu MiB; send less",
                         step->fields.max / MIB);
    return true;
}

void mcp_step_free(struct mcp_step *step)
{
    buf_free(&step->fields);
}

/* A turn's timeout replaces that of the settings, and the other limits stay. */
void mcp_step_put(const struct mcp_step *step, struct span settings, struct buf *job)
{
    job_add_fields(job, buf_span(&step->fields));
    if (step->op != OP_TURN)
        return;
    json_put_text(job, "language", step->language->name);
    for (struct json_members field = {.rest = settings}; json_next(&field);)
        if (!span_is(field.key, "\"limits\""))
            json_put_member(job, field.key, field.value);
    json_open_object(job, "limits");
    for (struct json_members limit = {.rest = json_get(settings, "limits")}; json_next(&limit);)
        if (!step->timeout_ms || !span_is(limit.key, "\"timeout_ms\""))
            json_put_member(job, limit.key, limit.value);
    if (step->timeout_ms)
        json_put_int(job, "timeout_ms", step->timeout_ms);
    json_close_object(job);
}
