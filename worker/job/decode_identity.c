#include "job/decode.h"

#include <math.h>
#include <string.h>

#include "common/timestamp.h"
#include "job/source_text.h"

bool read_id(const struct decoder *d, struct span value)
{
    return field_name(&d->in, value, &d->job->id);
}

bool read_tenant(const struct decoder *d, struct span value)
{
    const struct origin *origin = d->origin;
    const char *named = NULL;
    struct error refusal = {0};
    if (!field_name(&d->in, value, &named))
        return false;
    d->job->tenant = origin->tenant ?: named ?: DEFAULT_TENANT;
    if (origin->sender && !origin->tenant &&
        !access_verify_tenant(&d->config->access, origin->sender, named, &d->job->tenant, &refusal))
        d->job->tenant_error = arena_copy(d->in.arena, span_of(refusal.message));
    return true;
}

bool read_op(const struct decoder *d, struct span value)
{
    const char *name = "run";
    if (!field_name(&d->in, value, &name))
        return false;
    for (enum op op = OP_RUN; op < OP_COUNT; op++) {
        if (strcmp(name, op_name(op)) == 0) {
            d->job->op = op;
            return true;
        }
    }
    return error_set(d->in.err, ERR_INVALID,
                     "must be run, session.open, session.write, session.read, session.list or "
                     "session.close");
}

bool read_session(const struct decoder *d, struct span value)
{
    struct job *job = d->job;
    if (value.data && job->op == OP_RUN)
        job->op = OP_TURN;
    return field_name(&d->in, value, &job->session) &&
           (job->session || job->op == OP_RUN ||
            error_set(d->in.err, ERR_INVALID, "is required: the session's name"));
}

bool read_stream(const struct decoder *d, struct span value)
{
    return field_bool(&d->in, value, &d->job->stream);
}

/* The audit indexes these, so they must be short text. A number counts as its digits. */
static bool read_context_key(const struct decoder *d, struct span context, const char *name,
                             const char **out)
{
    struct span value = json_get(context, name);
    if (json_type_of(value) == JSON_NUMBER && value.len <= MAX_ID_BYTES)
        *out = arena_copy(d->in.arena, value);
    else if (json_type_of(value) != JSON_NULL && !span_is(value, "\"\""))
        return field_name(&d->in, value, out) || error_wrap(d->in.err, "%s", name);
    return true;
}

bool read_context(const struct decoder *d, struct span value)
{
    return field_has_type(&d->in, value, JSON_OBJECT) &&
           read_context_key(d, value, "user_id", &d->job->user_id) &&
           read_context_key(d, value, "agent_id", &d->job->agent_id);
}

bool read_language(const struct decoder *d, struct span value)
{
    struct span name = {0};
    if (!field_text(&d->in, value, &name))
        return false;
    if (!name.data)
        return d->job->op == OP_TURN ||
               error_set(d->in.err, ERR_INVALID, "is required, such as \"python\"");
    d->job->language = config_find_language(d->config, name.data, d->in.err);
    return d->job->language;
}

bool read_code(const struct decoder *d, struct span value)
{
    if (!value.data)
        return error_set(d->in.err, ERR_INVALID, "is required: the program, as a string");
    if (!field_text(&d->in, value, &d->job->sent_code))
        return false;
    bool is_bash = d->job->language && d->job->language->inspector == INSPECTOR_BASH;
    struct source_text source = source_text_read(d->job->sent_code, is_bash, d->in.arena);
    d->job->code = source.text;
    d->job->stray_cr_line = source.stray_cr_line;
    return true;
}

bool read_deadline(const struct decoder *d, struct span value)
{
    struct span text = {0};
    d->job->has_deadline = value.data;
    return field_text(&d->in, value, &text) &&
           (!text.data || timestamp_parse(text.data, &d->job->deadline_wall_ms) ||
            error_set(d->in.err, ERR_INVALID,
                      "must be an RFC 3339 time with its zone, such as 2030-01-31T12:00:00Z"));
}

bool read_replay_of(const struct decoder *d, struct span value)
{
    double run = json_number(value);
    if (value.data && !(run >= 1 && run < 0x1p53 && run == floor(run)))
        return error_set(d->in.err, ERR_INVALID, "must be the number of an audited run");
    d->job->replay_of = (int64_t)run;
    return true;
}
