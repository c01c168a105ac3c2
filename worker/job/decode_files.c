/* Decodes the files that a job brings, and the patterns for those that it wants back. */
#include "job/decode.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "job/path.h"

enum { MAX_GLOBS = 100 };
#define PAGE_BYTES (4 * KIB)

bool decode_outputs(const struct job_decoder *decoder, struct span value)
{
    const struct field_reader *in = &decoder->in;
    struct strings *outputs = &decoder->job->outputs;
    decoder->job->names_outputs = value.data;
    if (!value.data)
        value = span_of("[\"**\"]");
    size_t count = 0;
    if (!field_count(in, value, JSON_ARRAY, MAX_GLOBS, &count) || !field_texts(in, value, outputs))
        return false;
    for (size_t i = 0; i < count; i++) {
        /* "out/" means all that is in that folder. */
        struct span given = span_of(outputs->items[i]);
        AUTO_BUF struct buf glob = {.max = given.len + 2};
        buf_printf(&glob, "%s%s", given.data,
                   given.len && given.data[given.len - 1] == '/' ? "**" : "");
        outputs->items[i] = decoder->job->op == OP_RUN
                                ? path_of_output(buf_text(&glob), in->arena, in->err)
                                : path_inside_sandbox(buf_text(&glob), in->arena, in->err);
        if (!outputs->items[i])
            return error_wrap(in->err, "entry %zu: path", i + 1);
    }
    return true;
}

static bool decode_file(const struct field_reader *in, struct span value, struct job_file *out)
{
    enum { PATH, CONTENT, CONTENT_BASE64, BLOB, EXECUTABLE, COUNT };
    static const char *const names[] = {"path", "content", "content_base64", "blob", "executable"};
    struct span values[COUNT] = {0};
    struct span path = {0};
    if (!field_split_object(in, value, names, values, COUNT))
        return false;
    if (!field_text(in, values[PATH], &path))
        return error_wrap(in->err, "path");
    if (!path.data || !(values[CONTENT].data || values[CONTENT_BASE64].data || values[BLOB].data))
        return error_set(in->err, ERR_INVALID, "needs a path, and content, content_base64 or blob");
    if (path.len && path.data[path.len - 1] == '/')
        return error_set(in->err, ERR_INVALID, "path: names a folder; give a file inside it");
    out->content = content_of(span_of(""));
    out->path = path_inside_sandbox(path.data, in->arena, in->err);
    if (!out->path)
        return error_wrap(in->err, "path");
    if (!field_content(in, names + CONTENT, values + CONTENT, &out->content))
        return false;
    if (!field_bool(in, values[EXECUTABLE], &out->executable))
        return error_wrap(in->err, "executable");
    return true;
}

static int compare_paths(const void *left, const void *right)
{
    return path_compare(*(const char *const *)left, *(const char *const *)right);
}

static size_t count_new_entries(const char *path, const char *previous)
{
    size_t count = 1;
    for (; *path && *path == *previous; path++, previous++)
        ;
    for (; *path; path++)
        if (*path == '/')
            count++;
    return count;
}

/* Paths that do not clash, in order. */
struct path_list {
    const char **paths;
    size_t count;
    size_t entries; /* The files and the folders that they make. */
};

static bool check_apart(const struct field_reader *in, const struct job *job, const char *path,
                        const char *next)
{
    size_t len = strlen(path);
    if (!starts_with(next, path) || (next[len] && next[len] != '/'))
        return true;
    return error_set(in->err, ERR_INVALID, "the path \"%.100s\" is %s", path,
                     strcmp(path, job->language->file) == 0
                         ? "where `code` goes; rename it, or give another code_file"
                         : "used twice; rename it");
}

static bool list_paths(const struct field_reader *in, const struct job *job, bool with_code,
                       const struct job_file *files, size_t file_count, struct path_list *list)
{
    const char **paths = arena_alloc(in->arena, (file_count + 1) * sizeof *paths);
    for (size_t i = 0; i < file_count; i++)
        paths[i] = files[i].path;
    paths[file_count] = job->language->file;
    *list = (struct path_list){.paths = paths, .count = file_count + with_code};
    qsort(paths, list->count, sizeof *paths, compare_paths);
    for (size_t i = 0; i < list->count; i++) {
        if (i > 0 && !check_apart(in, job, paths[i - 1], paths[i]))
            return false;
        list->entries += count_new_entries(paths[i], i > 0 ? paths[i - 1] : "");
    }
    return true;
}

static bool list_job_paths(const struct field_reader *in, const struct job *job,
                           struct path_list *list)
{
    return list_paths(in, job, true, job->files, job->file_count, list);
}

/* Only the two paths between which it would be sorted can clash with it. */
static bool check_apart_from_all(const struct field_reader *in, const struct job *job,
                                 const struct path_list *list, const char *path)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_paths(&list->paths[middle], &path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return (low == 0 || check_apart(in, job, list->paths[low - 1], path)) &&
           (low == list->count || check_apart(in, job, path, list->paths[low]));
}

static bool check_entries(const struct field_reader *in, size_t entries)
{
    if (entries <= MAX_JOB_FILES + 1)
        return true;
    return error_set(in->err, ERR_INVALID, "make more than %d files and folders; send an archive",
                     MAX_JOB_FILES);
}

static uint64_t disk_bytes(const struct job_file *files, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += roundup(content_size(files[i].content), PAGE_BYTES);
    return bytes;
}

static uint64_t largest_case_bytes(const struct job *job)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < job->case_count; i++)
        bytes = MAX(bytes, disk_bytes(job->cases[i].files, job->cases[i].file_count));
    return bytes;
}

uint64_t job_disk_bytes(const struct job *job)
{
    return roundup(job->code.len, PAGE_BYTES) + disk_bytes(job->files, job->file_count) +
           largest_case_bytes(job);
}

bool job_check_disk(const struct job *job, struct error *err)
{
    uint64_t bytes = job_disk_bytes(job);
    if (bytes <= job->limits.disk_mb * MIB)
        return true;
    return error_set(err, ERR_INVALID, "with the code%s take %" PRIu64 " MB; raise limits.disk_mb",
                     largest_case_bytes(job) ? ", the job's files and one case's" : " they",
                     howmany(bytes, MIB));
}

bool check_files_of_job(const struct field_reader *in, const struct job *job)
{
    struct path_list list = {0};
    return list_job_paths(in, job, &list) && check_entries(in, list.entries) &&
           job_check_disk(job, in->err);
}

static bool check_files_of_case(const struct field_reader *in, const struct job *job,
                                const struct path_list *of_job, const struct job_case *test)
{
    struct path_list own = {0};
    if (!list_paths(in, job, false, test->files, test->file_count, &own))
        return false;
    for (size_t i = 0; i < own.count; i++)
        if (!check_apart_from_all(in, job, of_job, own.paths[i]))
            return false;
    return check_entries(in, of_job->entries + own.entries);
}

bool check_files_of_cases(const struct field_reader *in, const struct job *job)
{
    struct path_list of_job = {0};
    for (size_t i = 0; i < job->case_count; i++) {
        if (!job->cases[i].file_count)
            continue;
        if (!of_job.paths && !list_job_paths(in, job, &of_job))
            return false;
        if (!check_files_of_case(in, job, &of_job, &job->cases[i]))
            return error_wrap(in->err, "entry %zu: files", i + 1);
    }
    return !of_job.paths || job_check_disk(job, in->err);
}

bool decode_file_list(const struct field_reader *in, struct span value, struct job_file **files,
                      size_t *count)
{
    if (!field_count(in, value, JSON_ARRAY, MAX_JOB_FILES, count))
        return false;
    *files = arena_alloc(in->arena, *count * sizeof **files);
    size_t i = 0;
    for (struct json_members item = {.rest = value}; json_next(&item); i++)
        if (!decode_file(in, item.value, &(*files)[i]))
            return error_wrap(in->err, "entry %zu", i + 1);
    return true;
}

/* Needs the job's language, code and limits, to check that all its files fit together. */
bool decode_files(const struct job_decoder *decoder, struct span value)
{
    const struct field_reader *in = &decoder->in;
    struct job *job = decoder->job;
    if (job->session)
        return decode_session_files(decoder, value);
    return decode_file_list(in, value, &job->files, &job->file_count) &&
           check_files_of_job(in, job);
}
