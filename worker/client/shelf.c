#include "client/shelf.h"

#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "job/job.h"

struct shelved {
    struct shelved *next;
    char *path;
    struct buf content;
    bool executable;
    uint64_t version;
};

/* Names count too, or a great many empty files would overflow a job. */
static size_t weight(const char *path, size_t size)
{
    return size + strlen(path) + sizeof(struct shelved);
}

static void drop(struct shelf *shelf, struct shelved **link)
{
    struct shelved *file = *link;
    *link = file->next;
    shelf->bytes -= weight(file->path, file->content.len);
    shelf->count--;
    buf_free(&file->content);
    free(file->path);
    free(file);
}

static bool is_at_or_below(const char *path, const char *top)
{
    return starts_with(path, top) && strchr("/", path[strlen(top)]);
}

/* A file may have become a folder, or a folder a file, and a job that has both is invalid. */
static void forget(struct shelf *shelf, const char *path)
{
    for (struct shelved **link = &shelf->files; *link;) {
        if (is_at_or_below((*link)->path, path) || is_at_or_below(path, (*link)->path))
            drop(shelf, link);
        else
            link = &(*link)->next;
    }
}

bool shelf_put(struct shelf *shelf, const char *path, struct span content, bool executable)
{
    forget(shelf, path);
    if (shelf->count == MAX_JOB_FILES ||
        weight(path, content.len) > shelf->max_bytes - shelf->bytes)
        return false;
    struct shelved *file = must_alloc(sizeof *file);
    *file = (struct shelved){
        shelf->files, must_strdup(path), {.max = content.len}, executable, ++shelf->version};
    buf_add_span(&file->content, content);
    shelf->files = file;
    shelf->bytes += weight(path, content.len);
    shelf->count++;
    return true;
}

/* A result does not say which files are programs, but their first bytes do. */
static bool looks_executable(const struct buf *content)
{
    return starts_with(buf_text(content), "#!") || starts_with(buf_text(content), "\177ELF");
}

size_t shelf_put_result(struct shelf *shelf, struct span result)
{
    size_t left_out = 0;
    for (struct json_members file = {.rest = json_get(result, "files")}; json_next(&file);) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf content = {.max = file.value.len};
        const char *path = json_string(json_get(file.value, "path"), &arena).data ?: "";
        struct span encoded = json_string(json_get(file.value, "content_base64"), &arena);
        forget(shelf, path);
        left_out += !encoded.data || !base64_decode(&content, encoded) ||
                    !shelf_put(shelf, path, buf_span(&content), looks_executable(&content));
    }
    return left_out;
}

size_t shelf_write(const struct shelf *shelf, uint64_t version, const char *except, struct buf *job)
{
    size_t count = 0;
    for (const struct shelved *file = shelf->files; file && file->version > version;
         file = file->next) {
        if (except && strcmp(file->path, except) == 0)
            continue;
        if (count++ == 0)
            json_open_array(job, "files");
        json_open_object(job, NULL);
        json_put_text(job, "path", file->path);
        json_put_base64(job, "content_base64", buf_span(&file->content));
        json_put_bool(job, "executable", file->executable);
        json_close_object(job);
    }
    if (count)
        json_close_array(job);
    return count;
}

void shelf_free(struct shelf *shelf)
{
    while (shelf->files)
        drop(shelf, &shelf->files);
}
