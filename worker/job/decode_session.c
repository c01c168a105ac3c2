#include "job/decode.h"

#include <string.h>

#include "job/path.h"

enum { MAX_PATHS = 200 };

bool read_idle_timeout(const struct decoder *d, struct span value)
{
    uint64_t seconds = d->config->sessions.idle_timeout_s;
    bool ok = field_whole_number(&d->in, value, 1, d->config->sessions.max_age_s, &seconds);
    d->job->idle_timeout_s = (uint32_t)seconds;
    return ok;
}

bool read_paths(const struct decoder *d, struct span value)
{
    struct strings *paths = &d->job->paths;
    size_t count = 0;
    if (!field_count(&d->in, value, JSON_ARRAY, MAX_PATHS, &count) ||
        !field_texts(&d->in, value, paths))
        return false;
    if (count == 0)
        return error_set(d->in.err, ERR_INVALID, "is required, such as [\"out.csv\"]");
    for (size_t i = 0; i < count; i++) {
        paths->items[i] = path_inside_sandbox(paths->items[i], d->in.arena, d->in.err);
        if (!paths->items[i])
            return error_wrap(d->in.err, "entry %zu", i + 1);
    }
    return true;
}

bool read_path(const struct decoder *d, struct span value)
{
    static const char *roots[] = {"", ".", "./", "/sandbox", "/sandbox/"};
    struct span path = span_of("");
    if (!field_text(&d->in, value, &path))
        return false;
    const char **only = arena_alloc(d->in.arena, sizeof *only);
    *only = strings_have((struct strings){roots, ARRAY_LEN(roots)}, path.data)
                ? "."
                : path_inside_sandbox(path.data, d->in.arena, d->in.err);
    d->job->paths = (struct strings){only, 1};
    return *only;
}

bool read_offset(const struct decoder *d, struct span value)
{
    return field_whole_number(&d->in, value, 0, MAX_FILE_OFFSET, &d->job->offset);
}

bool read_length(const struct decoder *d, struct span value)
{
    d->job->length = MAX_FILE_OFFSET;
    return field_whole_number(&d->in, value, 0, MAX_FILE_OFFSET, &d->job->length);
}
