/* Decodes the fields that say who asks for what. */
#include "job/decode.h"

#include <math.h>

#include "common/timestamp.h"
#include "config/versions.h"
#include "job/context.h"
#include "job/source_text.h"

bool decode_id(const struct job_decoder *decoder, struct span value)
{
    return field_name(&decoder->in, value, &decoder->job->id);
}

bool decode_tenant(const struct job_decoder *decoder, struct span value)
{
    const struct job_origin *origin = decoder->origin;
    const char *named = NULL;
    struct error refusal = {0};
    if (!field_name(&decoder->in, value, &named))
        return false;
    decoder->job->tenant = origin->tenant ?: named ?: DEFAULT_TENANT;
    if (origin->sender && !origin->tenant &&
        !access_verify_tenant(&decoder->config->access, origin->sender, named,
                              &decoder->job->tenant, &refusal))
        decoder->job->tenant_error = arena_copy(decoder->in.arena, span_of(refusal.message));
    return true;
}

bool decode_op(const struct job_decoder *decoder, struct span value)
{
    const char *name = "run";
    if (!field_name(&decoder->in, value, &name))
        return false;
    if (op_parse(name, &decoder->job->op))
        return true;
    error_format(decoder->in.err, ERR_INVALID, "must be run");
    for (enum op op = OP_OPEN; op < OP_COUNT; op++)
        error_append(decoder->in.err, "%s %s", op + 1 < OP_COUNT ? "," : " or", op_name(op));
    return false;
}

bool decode_session(const struct job_decoder *decoder, struct span value)
{
    struct job *job = decoder->job;
    if (value.data && job->op == OP_RUN)
        job->op = OP_TURN;
    if (!field_name(&decoder->in, value, &job->session))
        return false;
    if (!job->session && job->op != OP_RUN)
        return error_set(decoder->in.err, ERR_INVALID, "is required: the session's name");
    return true;
}

bool decode_stream(const struct job_decoder *decoder, struct span value)
{
    return field_bool(&decoder->in, value, &decoder->job->stream);
}

/* The audit indexes these, so they must be short text. A number counts as its digits. */
static bool decode_context_key(const struct job_decoder *decoder, struct span context,
                               const char *name, const char **out)
{
    struct span value = json_get(context, name);
    if (json_type_of(value) == JSON_NUMBER && value.len <= MAX_ID_BYTES)
        *out = arena_copy(decoder->in.arena, value);
    else if (json_type_of(value) != JSON_NULL && !span_is(value, "\"\"") &&
             !field_name(&decoder->in, value, out))
        return error_wrap(decoder->in.err, "%s", name);
    return true;
}

bool decode_context(const struct job_decoder *decoder, struct span value)
{
    decoder->job->task = context_task(value, decoder->in.arena);
    decoder->job->batch = context_batch(value, decoder->in.arena);
    return field_has_type(&decoder->in, value, JSON_OBJECT) &&
           decode_context_key(decoder, value, "user_id", &decoder->job->user_id) &&
           decode_context_key(decoder, value, "agent_id", &decoder->job->agent_id);
}

bool decode_language(const struct job_decoder *decoder, struct span value)
{
    struct span name = {0};
    if (!field_text(&decoder->in, value, &name))
        return false;
    if (!name.data && decoder->job->op == OP_TURN)
        return true;
    if (!name.data)
        return error_set(decoder->in.err, ERR_INVALID, "is required, such as \"python\"");
    decoder->job->language = config_find_language(decoder->config, name.data, decoder->in.err);
    return decoder->job->language;
}

/* The job's own image may have any version, which only the worker can find out. */
bool decode_version(const struct job_decoder *decoder, struct span value)
{
    struct job *job = decoder->job;
    struct error unknown = {0};
    if (!field_name(&decoder->in, value, &job->version))
        return false;
    if (!job->version)
        return true;
    const struct language *row = versions_find(job->language, job->version, &unknown);
    if (row)
        job->language = row;
    else if (!job->names_image)
        return error_set(decoder->in.err, ERR_INVALID, "%s", unknown.message);
    return true;
}

bool decode_code(const struct job_decoder *decoder, struct span value)
{
    if (!value.data)
        return error_set(decoder->in.err, ERR_INVALID, "is required: the program, as a string");
    if (!field_text(&decoder->in, value, &decoder->job->sent_code))
        return false;
    bool is_bash = decoder->job->language && decoder->job->language->inspector == INSPECTOR_BASH;
    struct source_text source =
        source_text_read(decoder->job->sent_code, is_bash, decoder->in.arena);
    decoder->job->code = source.text;
    decoder->job->stray_cr_line = source.stray_cr_line;
    return true;
}

bool decode_deadline(const struct job_decoder *decoder, struct span value)
{
    struct span text = {0};
    decoder->job->has_deadline = value.data;
    if (!field_text(&decoder->in, value, &text))
        return false;
    if (!text.data || timestamp_parse(text.data, &decoder->job->deadline_wall_ms))
        return true;
    return error_set(decoder->in.err, ERR_INVALID,
                     "must be an RFC 3339 time with its zone, such as 2030-01-31T12:00:00Z");
}

bool decode_replay_of(const struct job_decoder *decoder, struct span value)
{
    double run = json_number(value);
    if (value.data && !(run >= 1 && run < 0x1p53 && run == floor(run)))
        return error_set(decoder->in.err, ERR_INVALID, "must be the number of an audited run");
    decoder->job->replay_of = (int64_t)run;
    return true;
}
