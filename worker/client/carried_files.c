#include "client/carried_files.h"

#include <stdlib.h>
#include <string.h>

#include "common/glob.h"
#include "common/json.h"
#include "common/json_write.h"
#include "guest/frame.h"
#include "job/code_file.h"
#include "job/job.h"
#include "job/path.h"

struct carried_file {
    struct carried_file *next;
    char *path;
    struct buf content; /* Or the name of the blob that has it. */
    uint64_t size;
    bool is_blob;
    bool executable;
    uint64_t version;
};

/* Names count too, or a great many empty files would overflow a job. */
static size_t cost_in_bytes(const char *path, size_t size)
{
    return size + strlen(path) + sizeof(struct carried_file);
}

static void drop(struct carried_files *carried, struct carried_file **link)
{
    struct carried_file *file = *link;
    *link = file->next;
    carried->bytes -= cost_in_bytes(file->path, file->content.len);
    carried->count--;
    buf_free(&file->content);
    free(file->path);
    free(file);
}

/* A file may have become a folder, or a folder a file, and a job that has both is invalid. */
static void drop_conflicting(struct carried_files *carried, const char *path)
{
    for (struct carried_file **link = &carried->files; *link;) {
        if (path_is_within((*link)->path, path) || path_is_within(path, (*link)->path))
            drop(carried, link);
        else
            link = &(*link)->next;
    }
}

void carried_files_forget(struct carried_files *carried, const char *path)
{
    struct carried_file **link = &carried->files;
    while (*link && strcmp((*link)->path, path) != 0)
        link = &(*link)->next;
    if (*link)
        drop(carried, link);
}

bool carried_files_put(struct carried_files *carried, const char *path, struct span content,
                       bool executable)
{
    drop_conflicting(carried, path);
    if (carried->count == MAX_JOB_FILES ||
        cost_in_bytes(path, content.len) > carried->max_bytes - carried->bytes)
        return false;
    struct carried_file *file = must_alloc(sizeof *file);
    *file = (struct carried_file){
        .next = carried->files,
        .path = must_strdup(path),
        .content.max = content.len,
        .size = content.len,
        .executable = executable,
        .version = ++carried->version,
    };
    buf_add_span(&file->content, content);
    carried->files = file;
    carried->bytes += cost_in_bytes(path, content.len);
    carried->count++;
    return true;
}

bool carried_files_put_blob(struct carried_files *carried, const char *path,
                            const struct named_blob *blob, bool executable)
{
    if (!carried_files_put(carried, path, span_of(blob->hash), executable))
        return false;
    carried->files->is_blob = true;
    carried->files->size = blob->size;
    return true;
}

uint64_t carried_files_disk_bytes(const struct carried_files *carried)
{
    uint64_t bytes = 0;
    for (const struct carried_file *file = carried->files; file; file = file->next)
        bytes += roundup(file->size, 4 * KIB);
    return bytes;
}

/* A result does not say which files are programs, but their first bytes do. */
static bool looks_executable(const struct buf *content)
{
    return starts_with(buf_text(content), "#!") || starts_with(buf_text(content), "\177ELF");
}

/* `truncated` also has "files" if they are all named, and one is too large to come. */
static bool names_every_change(const struct result_view *result)
{
    if (!result->files_truncated)
        return true;
    if (json_count(result->files_json) + json_count(result->deleted_json) >= MAX_OUTPUT_FILES)
        return false;
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members it = {.rest = result->files_json}; json_next(&it);)
        if (file_view_decode(it.value, &arena).omitted)
            return true;
    return false;
}

static bool put_returned(struct carried_files *carried, const struct file_view *file)
{
    AUTO_BUF struct buf content = {0};
    if (file->blob) {
        /* Its first bytes are not here, but a program's name seldom has an ending. */
        bool has_ending = strchr(strrchr(file->path, '/') ?: file->path, '.');
        struct named_blob blob = {.hash = file->blob, .size = file->size};
        return carried_files_put_blob(carried, file->path, &blob, !has_ending);
    }
    if (file_view_read(file, &content))
        return carried_files_put(carried, file->path, buf_span(&content),
                                 looks_executable(&content));
    drop_conflicting(carried, file->path);
    return false;
}

bool carried_files_put_result(struct carried_files *carried, const struct result_view *result,
                              const struct carried_files_observer *observer)
{
    AUTO_ARENA struct arena arena = {0};
    bool whole = names_every_change(result);
    if (!whole)
        carried_files_free(carried);
    for (struct json_members gone = {.rest = result->deleted_json}; json_next(&gone);) {
        const char *path = json_string(gone.value, &arena).data ?: "";
        carried_files_forget(carried, path);
        if (observer)
            observer->outdated(observer->context, path);
    }
    for (struct json_members it = {.rest = result->files_json}; json_next(&it);) {
        struct file_view file = file_view_decode(it.value, &arena);
        if (put_returned(carried, &file))
            continue;
        whole = false;
        if (observer)
            observer->outdated(observer->context, file.path);
    }
    return whole;
}

size_t carried_files_write(const struct carried_files *carried, uint64_t version,
                           const char *except, struct buf *job)
{
    size_t count = 0;
    for (const struct carried_file *file = carried->files; file && file->version > version;
         file = file->next) {
        if (except && strcmp(file->path, except) == 0)
            continue;
        if (count++ == 0)
            json_open_array(job, "files");
        json_open_object(job, NULL);
        AUTO_ARENA struct arena arena = {0};
        json_put_text(job, "path", path_as_literal(file->path, &arena));
        if (file->is_blob)
            json_put_span(job, "blob", buf_span(&file->content));
        else
            json_put_base64(job, "content_base64", buf_span(&file->content));
        json_put_bool(job, "executable", file->executable);
        json_close_object(job);
    }
    if (count)
        json_close_array(job);
    return count;
}

static bool has(const struct carried_files *carried, const char *path)
{
    for (const struct carried_file *file = carried->files; file; file = file->next)
        if (path_is_within(file->path, path))
            return true;
    return false;
}

/* A compiler would be given the renamed program alone, without the other sources. */
void carried_files_write_beside(const struct carried_files *carried,
                                const struct language *language, struct buf *job)
{
    bool renames = !language->compile.count && has(carried, language->file);
    char name[MAX_ID_BYTES];
    text_format(name, sizeof name, "sandq_program%s", code_file_extension(language));
    if (renames)
        json_put_text(job, "code_file", name);
    carried_files_write(carried, 0, renames ? name : language->file, job);
}

void carried_files_free(struct carried_files *carried)
{
    while (carried->files)
        drop(carried, &carried->files);
}
