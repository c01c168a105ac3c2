/* Decodes the fields that only a session's steps have. */
#include "job/decode.h"

bool decode_idle_timeout(const struct job_decoder *decoder, struct span value)
{
    uint64_t seconds = decoder->config->sessions.idle_timeout_s;
    bool ok =
        field_whole_number(&decoder->in, value, 1, decoder->config->sessions.max_age_s, &seconds);
    decoder->job->idle_timeout_s = (uint32_t)seconds;
    return ok;
}
