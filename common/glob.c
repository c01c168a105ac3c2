#include "common/glob.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

static const char *next_part(const char *path)
{
    const char *end = strchrnul(path, '/');
    return *end ? end + 1 : end;
}

static bool copy_part(const char *path, char part[NAME_MAX + 1])
{
    return text_format(part, NAME_MAX + 1, "%.*s", (int)strcspn(path, "/"), path);
}

static bool part_matches(const char *pattern, const char *path)
{
    char wanted[NAME_MAX + 1];
    char name[NAME_MAX + 1];
    return copy_part(pattern, wanted) && copy_part(path, name) && fnmatch(wanted, name, 0) == 0;
}

static bool is_any_parts(const char *pattern)
{
    return strcmp(pattern, "**") == 0 || starts_with(pattern, "**/");
}

bool glob_matches_path(const char *pattern, const char *path)
{
    /* On a mismatch, only the latest `**` needs to take one more part. */
    const char *retry_pattern = NULL;
    const char *retry_path = NULL;
    while (*path) {
        if (is_any_parts(pattern)) {
            pattern = retry_pattern = next_part(pattern);
            retry_path = path;
        } else if (*pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (retry_pattern) {
            pattern = retry_pattern;
            path = retry_path = next_part(retry_path);
        } else {
            return false;
        }
    }
    return *pattern == '\0';
}

bool glob_any_matches(struct strings patterns, const char *text)
{
    for (size_t i = 0; i < patterns.count; i++)
        if (fnmatch(patterns.items[i], text, 0) == 0)
            return true;
    return false;
}

bool path_is_within(const char *path, const char *folder)
{
    return starts_with(path, folder) && (!path[strlen(folder)] || path[strlen(folder)] == '/');
}
