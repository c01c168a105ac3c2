/* Decodes the fields that only a session's steps have. */
#include "job/decode.h"

#include "job/home.h"
#include "job/open_request.h"

bool decode_from(const struct job_decoder *decoder, struct span value)
{
    return field_name(&decoder->in, value, &decoder->job->from);
}

/* It comes after `files`. */
bool decode_home(const struct job_decoder *decoder, struct span value)
{
    struct span path = {0};
    if (!field_text(&decoder->in, value, &path) ||
        (path.data && !home_check(path.data, decoder->in.err)))
        return false;
    home_apply(decoder->job, path.data);
    return true;
}

bool decode_interpreter(const struct job_decoder *decoder, struct span value)
{
    if (!value.data && decoder->job->op != OP_TURN)
        return error_set(decoder->in.err, ERR_INVALID, "is required: the interpreter's name");
    return field_name(&decoder->in, value, &decoder->job->interpreter);
}

bool decode_snapshot(const struct job_decoder *decoder, struct span value)
{
    const char **name = &decoder->job->snapshot;
    if (!field_name(&decoder->in, value, name))
        return false;
    if (!*name)
        return error_set(decoder->in.err, ERR_INVALID, "is required: a name for it");
    if (starts_with(*name, AUTOMATIC_CHECKPOINT_PREFIX))
        return error_set(decoder->in.err, ERR_INVALID,
                         "names that begin with \"" AUTOMATIC_CHECKPOINT_PREFIX
                         "\" are for automatic checkpoints; choose another");
    return true;
}

bool decode_idle_timeout(const struct job_decoder *decoder, struct span value)
{
    uint64_t seconds = decoder->config->sessions.idle_timeout_s;
    bool ok =
        field_whole_number(&decoder->in, value, 1, decoder->config->sessions.max_age_s, &seconds);
    decoder->job->idle_timeout_s = (uint32_t)seconds;
    return ok;
}
