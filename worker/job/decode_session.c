/* Decodes the fields that only a session's steps have. */
#include "job/decode.h"

#include <string.h>

#include "job/path.h"

enum { MAX_PATHS = 200 };

bool decode_idle_timeout(const struct job_decoder *decoder, struct span value)
{
    uint64_t seconds = decoder->config->sessions.idle_timeout_s;
    bool ok =
        field_whole_number(&decoder->in, value, 1, decoder->config->sessions.max_age_s, &seconds);
    decoder->job->idle_timeout_s = (uint32_t)seconds;
    return ok;
}

bool decode_paths(const struct job_decoder *decoder, struct span value)
{
    struct strings *paths = &decoder->job->paths;
    size_t count = 0;
    if (!field_count(&decoder->in, value, JSON_ARRAY, MAX_PATHS, &count) ||
        !field_texts(&decoder->in, value, paths))
        return false;
    if (count == 0)
        return error_set(decoder->in.err, ERR_INVALID, "is required, such as [\"out.csv\"]");
    for (size_t i = 0; i < count; i++) {
        paths->items[i] = path_inside_sandbox(paths->items[i], decoder->in.arena, decoder->in.err);
        if (!paths->items[i])
            return error_wrap(decoder->in.err, "entry %zu", i + 1);
    }
    return true;
}

bool decode_path(const struct job_decoder *decoder, struct span value)
{
    static const char *roots[] = {"", ".", "./", "/sandbox", "/sandbox/"};
    struct span path = span_of("");
    if (!field_text(&decoder->in, value, &path))
        return false;
    const char **only = arena_alloc(decoder->in.arena, sizeof *only);
    *only = strings_have((struct strings){.items = roots, .count = ARRAY_LEN(roots)}, path.data)
                ? "."
                : path_inside_sandbox(path.data, decoder->in.arena, decoder->in.err);
    decoder->job->paths = (struct strings){.items = only, .count = 1};
    return *only;
}

bool decode_offset(const struct job_decoder *decoder, struct span value)
{
    return field_whole_number(&decoder->in, value, 0, MAX_FILE_OFFSET, &decoder->job->offset);
}

bool decode_length(const struct job_decoder *decoder, struct span value)
{
    decoder->job->length = MAX_FILE_OFFSET;
    return field_whole_number(&decoder->in, value, 0, MAX_FILE_OFFSET, &decoder->job->length);
}
