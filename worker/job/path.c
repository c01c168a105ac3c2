#include "job/path.h"

#include <ctype.h>
#include <string.h>

#include "common/buf.h"
#include "common/glob.h"
#include "guest/frame.h"
#include "guest/layout.h"

static bool fail_outside(const char *path, struct error *err)
{
    return error_set(
        err, ERR_INVALID,
        "\"%.100s\" is not inside " WORK_FOLDER "; use a relative path such as data/in.csv", path);
}

/* `at` is a part of `path`, or what that stands for. */
static bool add_parts(struct buf *out, const char *at, const char *path, struct error *err)
{
    while (*at) {
        struct span part = {at, strcspn(at, "/")};
        at += part.len + strspn(at + part.len, "/");
        if (span_is(part, "..")) {
            if (out->len == 0)
                return fail_outside(path, err);
            const char *slash = strrchr(buf_text(out), '/');
            buf_truncate(out, slash ? (size_t)(slash - out->data) : 0);
        } else if (part.len && !span_is(part, ".")) {
            if (part.len > NAME_MAX ||
                !buf_printf(out, "%s%.*s", out->len ? "/" : "", (int)part.len, part.data))
                return error_set(err, ERR_INVALID, "is too long: at most %zu bytes, and %d a name",
                                 out->max, NAME_MAX);
        }
    }
    return true;
}

static bool resolve(struct buf *out, const char *path, struct error *err)
{
    if (*path == '/' && !path_is_within(path, WORK_FOLDER))
        return fail_outside(path, err);
    if (!add_parts(out, path + (*path == '/' ? strlen(WORK_FOLDER) : 0), path, err))
        return false;
    if (out->len == 0 && *path)
        return error_set(err, ERR_INVALID,
                         "\"%.100s\" is a folder, " WORK_FOLDER
                         " itself; name a file in it, such as data/in.csv",
                         path);
    if (out->len == 0)
        return fail_outside(path, err);
    return true;
}

const char *path_inside_sandbox(const char *path, struct arena *arena, struct error *err)
{
    AUTO_BUF struct buf out = {.max = MAX_STEP_PATH};
    return resolve(&out, path, err) ? arena_copy(arena, buf_span(&out)) : NULL;
}

static bool resolve_from_root(struct buf *out, const char *path, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    bool is_home = *path == '~';
    const char *whole = arena_printf(&arena, "%s%s", is_home ? HOME_FOLDER : "", path + is_home);
    return add_parts(out, whole, path, err);
}

const char *path_in_session(const char *path, struct arena *arena, struct error *err)
{
    AUTO_BUF struct buf out = {.max = MAX_STEP_PATH};
    if (!path_is_within(path, "~") && (*path != '/' || path_is_within(path, WORK_FOLDER))) {
        if (!add_parts(&out, path + (*path == '/' ? strlen(WORK_FOLDER) : 0), path, err))
            return NULL;
        return out.len ? arena_copy(arena, buf_span(&out)) : ".";
    }
    out.max--; /* For the first slash. */
    if (!resolve_from_root(&out, path, err))
        return NULL;
    const char *whole = arena_printf(arena, "/%s", buf_text(&out));
    if (!path_is_within(whole, WORK_FOLDER))
        return whole;
    return whole[strlen(WORK_FOLDER)] ? whole + strlen(WORK_FOLDER "/") : ".";
}

const char *path_as_literal(const char *path, struct arena *arena)
{
    return arena_printf(arena, "%s%s", path_is_within(path, "~") ? "./" : "", path);
}

const char *path_in_listing(const char *path, const char *folder)
{
    if (strcmp(folder, ".") != 0)
        path = path_is_within(path, folder) ? path + strlen(folder) : "";
    return path + strspn(path, "/");
}

int path_compare(const char *left, const char *right)
{
    const unsigned char *a = (const unsigned char *)left;
    const unsigned char *b = (const unsigned char *)right;
    for (; *a && *a == *b; a++, b++)
        ;
    return (*a == '/' ? 1 : *a * 2) - (*b == '/' ? 1 : *b * 2);
}

const char *path_of_output(const char *path, struct arena *arena, struct error *err)
{
    static const char *const folders[] = {OUTPUT_FOLDERS};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        if (!path_is_within(path, folders[i]))
            continue;
        const char *rest = arena_printf(arena, ".%s", path + strlen(folders[i]));
        const char *inside = path_inside_sandbox(rest, arena, err);
        if (inside)
            return arena_printf(arena, "%s/%s", folders[i], inside);
        error_format(err, ERR_INVALID, "\"%.100s\" is too long, or is not a file inside %s", path,
                     folders[i]);
        return NULL;
    }
    return path_inside_sandbox(path, arena, err);
}

bool path_check_image_name(const char *name, struct error *err)
{
    const char *end = name;
    while (*end && (isalnum((unsigned char)*end) || strchr("._-/:@[]", *end)))
        end++;
    if (*end || end == name || strchr("./", *name) || strchr("./", end[-1]) || strstr(name, "..") ||
        strstr(name, "//") || strstr(name, "/."))
        return error_set(err, ERR_INVALID,
                         "a name has only letters, digits and ._-/:@, and no part of it is empty, "
                         "\".\" or \"..\"; write it as `docker pull` takes it");
    return true;
}

const char *const tool_folder_patterns[] = {
    "**/.git/**/*",        "**/.pytest_cache/**/*", "**/.mypy_cache/**/*",
    "**/.ruff_cache/**/*", "**/.hypothesis/**/*",   NULL,
};

bool path_is_in_tool_folder(const char *path)
{
    for (const char *const *pattern = tool_folder_patterns; *pattern; pattern++)
        if (glob_matches_path(*pattern, path))
            return true;
    return false;
}
