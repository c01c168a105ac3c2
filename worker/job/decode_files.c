#include "job/decode_nested.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "job/path.h"

enum { MAX_LIMITS = 16, MAX_VARIABLES = 1000, MAX_GLOBS = 100 };
#define PAGE_BYTES (4 * KIB)

static bool decode_limit(const struct field_reader *in, struct span value,
                         const struct setting *limit, double ceiling, struct limits *limits)
{
    if (!field_has_type(in, value, JSON_NUMBER))
        return false;
    double number = json_number(value);
    int shown = (int)MIN(value.len, 40);
    if (number > ceiling)
        return error_set(in->err, ERR_INVALID,
                         "%.*s is above the ceiling of %.15g; ask for less, or have the operator "
                         "raise ceilings.%s",
                         shown, value.data, ceiling, limit->name);
    if (number < limit->min)
        return error_set(in->err, ERR_INVALID, "must be positive, and at least %.15g", limit->min);
    if (limit->type != SETTING_REAL && number != floor(number))
        return error_set(in->err, ERR_INVALID, "must be a whole number, not %.*s", shown,
                         value.data);
    limits_set(limits, limit, number);
    return true;
}

bool decode_limits(const struct field_reader *in, struct span value, const struct limits *ceilings,
                   struct limits *limits)
{
    const char *names[MAX_LIMITS] = {0};
    struct span values[MAX_LIMITS] = {0};
    size_t count = 0;
    for (; limit_settings[count].name; count++)
        names[count] = limit_settings[count].name;
    if (value.data && !fields_sort_out(in, value, names, values, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct setting *limit = &limit_settings[i];
        if (values[i].data &&
            !decode_limit(in, values[i], limit, limits_get(ceilings, limit), limits))
            return error_wrap(in->err, "%s", limit->name);
    }
    return true;
}

static bool check_variable_name(const struct field_reader *in, struct span name,
                                struct strings earlier)
{
    if (name.len == 0 || strchr(name.data, '='))
        return error_set(in->err, ERR_INVALID, "a name may not be empty or hold '='");
    if (span_is(name, "SANDQ_INPUT") || span_is(name, "SANDQ_RESULT"))
        return error_set(in->err, ERR_INVALID, "sandq sets this variable; choose another name");
    for (size_t i = 0; i < earlier.count; i++)
        if (starts_with(earlier.items[i], name.data) && earlier.items[i][name.len] == '=')
            return error_set(in->err, ERR_INVALID, "the name is repeated; give it once");
    return true;
}

bool decode_env(const struct field_reader *in, struct span value, struct strings *env)
{
    size_t count = 0;
    if (!field_count(in, value, JSON_OBJECT, MAX_VARIABLES, &count))
        return false;
    env->items = arena_alloc(in->arena, count * sizeof *env->items);
    for (struct json_members member = {.rest = value}; json_next(&member);) {
        struct span name = span_of("");
        struct span text = span_of("");
        if (json_type_of(member.value) == JSON_NULL)
            continue;
        if (!field_text(in, member.key, &name) || !check_variable_name(in, name, *env) ||
            !field_text(in, member.value, &text))
            return error_wrap(in->err, "\"%.64s\"", name.data);
        size_t size = name.len + text.len + 2;
        char *variable = arena_alloc(in->arena, size);
        text_format(variable, size, "%s=%s", name.data, text.data);
        env->items[env->count++] = variable;
    }
    return true;
}

bool decode_outputs(const struct field_reader *in, struct span value, struct strings *outputs)
{
    size_t count = 0;
    if (!field_count(in, value, JSON_ARRAY, MAX_GLOBS, &count) || !field_texts(in, value, outputs))
        return false;
    for (size_t i = 0; i < count; i++) {
        /* "out/" means all that is in that folder. */
        struct span given = span_of(outputs->items[i]);
        AUTO_BUF struct buf glob = {.max = given.len + 2};
        buf_printf(&glob, "%s%s", given.data,
                   given.len && given.data[given.len - 1] == '/' ? "**" : "");
        outputs->items[i] = path_inside_sandbox(buf_text(&glob), in->arena, in->err);
        if (!outputs->items[i])
            return error_wrap(in->err, "entry %zu: path", i + 1);
    }
    return true;
}

static bool decode_case(const struct field_reader *in, struct span value, struct job_case *out)
{
    enum { STDIN, STDIN_BASE64, EXPECTED, COUNT };
    static const char *const names[] = {"stdin", "stdin_base64", "expected_stdout"};
    struct span values[COUNT] = {0};
    return fields_sort_out(in, value, names, values, COUNT) &&
           field_bytes(in, "stdin", values[STDIN], values[STDIN_BASE64], &out->stdin_bytes) &&
           (field_text(in, values[EXPECTED], &out->expected_stdout) ||
            error_wrap(in->err, "expected_stdout"));
}

bool decode_cases(const struct field_reader *in, struct span value, struct job *job)
{
    if (!field_count(in, value, JSON_ARRAY, MAX_CASES, &job->case_count))
        return false;
    if (value.data && job->case_count == 0)
        return error_set(in->err, ERR_INVALID, "is empty; give a case, or leave the field out");
    if (value.data && job->stdin_bytes.data)
        return error_set(in->err, ERR_INVALID, "each case has its own stdin; leave the job's out");
    job->cases = arena_alloc(in->arena, job->case_count * sizeof *job->cases);
    size_t i = 0;
    for (struct json_members item = {.rest = value}; json_next(&item); i++)
        if (!decode_case(in, item.value, &job->cases[i]))
            return error_wrap(in->err, "entry %zu", i + 1);
    return true;
}

static bool decode_file(const struct field_reader *in, struct span value, bool in_session,
                        struct job_file *out)
{
    enum { PATH, CONTENT, CONTENT_BASE64, EXECUTABLE, OFFSET, DELETE, COUNT };
    static const char *const names[] = {"path",       "content", "content_base64",
                                        "executable", "offset",  "delete"};
    struct span values[COUNT] = {0};
    struct span path = {0};
    if (!fields_sort_out(in, value, names, values, in_session ? COUNT : OFFSET))
        return false;
    out->has_offset = values[OFFSET].data;
    if (!field_whole_number(in, values[OFFSET], 0, MAX_FILE_OFFSET, &out->offset))
        return error_wrap(in->err, "offset");
    if (!field_text(in, values[PATH], &path))
        return error_wrap(in->err, "path");
    if (!field_bool(in, values[DELETE], &out->deletes))
        return error_wrap(in->err, "delete");
    bool has_content = values[CONTENT].data || values[CONTENT_BASE64].data;
    if (out->deletes && (has_content || values[EXECUTABLE].data || out->has_offset))
        return error_set(in->err, ERR_INVALID, "with delete, give only the path");
    if (!path.data || !(has_content || out->deletes))
        return error_set(in->err, ERR_INVALID, "needs a path, and content or content_base64");
    if (path.len && path.data[path.len - 1] == '/')
        return error_set(in->err, ERR_INVALID, "path: names a folder; give a file inside it");
    out->content = span_of("");
    out->path = path_inside_sandbox(path.data, in->arena, in->err);
    return (out->path || error_wrap(in->err, "path")) &&
           field_bytes(in, "content", values[CONTENT], values[CONTENT_BASE64], &out->content) &&
           (field_bool(in, values[EXECUTABLE], &out->executable) ||
            error_wrap(in->err, "executable"));
}

/* Sorts '/' first, so that "a" is followed at once by "a/b". */
static int compare_paths(const void *left, const void *right)
{
    const unsigned char *a = *(const unsigned char *const *)left;
    const unsigned char *b = *(const unsigned char *const *)right;
    for (; *a && *a == *b; a++, b++)
        ;
    return (*a == '/' ? 1 : *a * 2) - (*b == '/' ? 1 : *b * 2);
}

static size_t count_new_entries(const char *path, const char *previous)
{
    size_t count = 1;
    for (; *path && *path == *previous; path++, previous++)
        ;
    for (; *path; path++)
        count += *path == '/';
    return count;
}

static bool check_paths(const struct field_reader *in, const struct job *job)
{
    const char **paths = arena_alloc(in->arena, (job->file_count + 1) * sizeof *paths);
    for (size_t i = 0; i < job->file_count; i++)
        paths[i] = job->files[i].path;
    paths[job->file_count] = job->language->file;
    qsort(paths, job->file_count + 1, sizeof *paths, compare_paths);

    size_t entries = count_new_entries(paths[0], "");
    for (size_t i = 1; i <= job->file_count; i++) {
        size_t len = strlen(paths[i - 1]);
        if (starts_with(paths[i], paths[i - 1]) && (!paths[i][len] || paths[i][len] == '/'))
            return error_set(in->err, ERR_INVALID, "the path \"%.100s\" is %s", paths[i - 1],
                             strcmp(paths[i - 1], job->language->file) == 0
                                 ? "where `code` goes; rename it, or give another code_file"
                                 : "used twice; rename it");
        entries += count_new_entries(paths[i], paths[i - 1]);
    }
    return entries <= MAX_JOB_FILES + 1 ||
           error_set(in->err, ERR_INVALID, "make more than %d files and folders; send an archive",
                     MAX_JOB_FILES);
}

static bool check_size(const struct field_reader *in, const struct job *job)
{
    size_t bytes = roundup(job->code.len, PAGE_BYTES);
    for (size_t i = 0; i < job->file_count; i++)
        bytes += roundup(job->files[i].content.len, PAGE_BYTES);
    return bytes <= job->limits.disk_mb * MIB ||
           error_set(in->err, ERR_INVALID, "with the code they take %zu MB; raise limits.disk_mb",
                     howmany(bytes, MIB));
}

bool decode_files(const struct field_reader *in, struct span value, struct job *job)
{
    if (!field_count(in, value, JSON_ARRAY, MAX_JOB_FILES, &job->file_count))
        return false;
    job->files = arena_alloc(in->arena, job->file_count * sizeof *job->files);
    size_t i = 0;
    for (struct json_members item = {.rest = value}; json_next(&item); i++)
        if (!decode_file(in, item.value, job->session, &job->files[i]))
            return error_wrap(in->err, "entry %zu", i + 1);
    if (job->op == OP_WRITE && job->file_count == 0)
        return error_set(in->err, ERR_INVALID, "is required: what to write");
    return job->session || (check_paths(in, job) && check_size(in, job));
}
