/* Copies a folder out of a session, with many files in each step. */
#include "commands/session_transfer.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "client/session_listing.h"
#include "commands/command.h"
#include "commands/local_tree.h"
#include "common/glob.h"
#include "common/json_write.h"
#include "job/job.h"
#include "job/path.h"

struct wanted {
    struct wanted *next;
    const char *path;   /* As a step takes it. */
    const char *inside; /* The copy's, below `top`. */
    unsigned mode;
};

struct folder_download {
    const struct session_transfer *transfer;
    int top;
    const char *listed_as; /* The folder's path, as its entries begin. */
    struct wanted files[MAX_READ_PATHS];
    size_t file_count;
    uint64_t file_bytes;
    struct arena files_arena;
    struct wanted *locked_folders; /* They get their modes last, the deepest first. */
    struct arena arena;
    size_t missing;
};

static bool fail_to_write(const char *inside, struct error *err)
{
    return error_set(err, ERR_SYSTEM, "cannot write the copy of %.300s: %m", inside);
}

/* One that has gone, or is locked, does not stop the rest. */
static bool get_in_pieces(struct folder_download *download, const struct wanted *file,
                          struct error *err)
{
    struct session_transfer transfer = *download->transfer;
    struct error failure = {0};
    transfer.path = file->path;
    AUTO_LOCAL_FILE struct local_file copy = {.folder = -1, .fd = -1};
    if (!local_file_begin(&copy, download->top, file->inside))
        return fail_to_write(file->inside, err);
    if (session_transfer_read(&transfer, copy.fd, &failure))
        return local_file_commit(&copy, file->mode) || fail_to_write(file->inside, err);
    if (failure.code != ERR_INVALID) {
        *err = failure;
        return false;
    }
    print_note("%s", failure.message);
    download->missing++;
    return true;
}

/* `json` may be absent. The file may have grown since it was listed. */
static bool save_file(struct folder_download *download, const struct wanted *file, struct span json,
                      struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf content = {0};
    struct file_view view = file_view_decode(json, &arena);
    if (!file_view_read(&view, &content) || content.len != view.size)
        return get_in_pieces(download, file, err);
    AUTO_LOCAL_FILE struct local_file copy = {.folder = -1, .fd = -1};
    if (!local_file_begin(&copy, download->top, file->inside) ||
        !fd_write_all(copy.fd, buf_span(&content)) || !local_file_commit(&copy, file->mode))
        return fail_to_write(file->inside, err);
    return true;
}

static bool get_files(struct folder_download *download, struct error *err)
{
    const struct session_client *session = download->transfer->session;
    if (download->file_count == 0)
        return true;
    AUTO_BUF struct buf job = session_client_begin_files(session, "session.read");
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct error failure = {0};
    json_open_array(&job, "paths");
    for (size_t i = 0; i < download->file_count; i++)
        session_client_put_name(&job, NULL, download->files[i].path);
    json_close_array(&job);
    json_put_int(&job, "length", (int64_t)download->transfer->piece_bytes);
    if (!session_client_call(session, &job, &result, &failure) && failure.code != ERR_INVALID) {
        *err = failure;
        return false;
    }
    struct json_members files = {.rest = result.view.files_json};
    for (size_t i = 0; i < download->file_count; i++)
        if (!save_file(download, &download->files[i],
                       json_next(&files) ? files.value : (struct span){0}, err))
            return false;
    download->file_count = 0;
    download->file_bytes = 0;
    arena_free(&download->files_arena);
    return true;
}

static bool add_file(struct folder_download *download, const struct file_view *entry,
                     const char *inside, struct error *err)
{
    size_t piece_bytes = download->transfer->piece_bytes;
    uint64_t bytes = entry->size + 3 * strlen(entry->path);
    if ((download->file_count == MAX_READ_PATHS || download->file_bytes + bytes > piece_bytes) &&
        !get_files(download, err))
        return false;
    struct wanted file = {
        .path = path_as_literal(entry->path, &download->files_arena),
        .inside = arena_copy(&download->files_arena, span_of(inside)),
        .mode = entry->mode,
    };
    if (entry->size > piece_bytes)
        return get_in_pieces(download, &file, err);
    download->files[download->file_count++] = file;
    download->file_bytes += bytes;
    return true;
}

static bool add_folder(struct folder_download *download, const struct file_view *entry,
                       const char *inside)
{
    if (entry->incomplete) {
        print_note("cannot list all of %s: it is locked, or has too long a path", entry->path);
        download->missing++;
    }
    if ((entry->mode & S_IRWXU) != S_IRWXU) {
        struct wanted *folder = arena_alloc(&download->arena, sizeof *folder);
        *folder = (struct wanted){.next = download->locked_folders,
                                  .inside = arena_copy(&download->arena, span_of(inside)),
                                  .mode = entry->mode};
        download->locked_folders = folder;
    }
    return local_tree_make_folder(download->top, inside, entry->mode | S_IRWXU);
}

static bool is_excluded(struct strings patterns, const char *path)
{
    while (patterns.count && *path) {
        char name[NAME_MAX + 1];
        size_t len = strcspn(path, "/");
        text_format(name, sizeof name, "%.*s", (int)len, path);
        if (glob_any_matches(patterns, name))
            return true;
        path += len + (path[len] == '/');
    }
    return false;
}

static bool add_entry(struct folder_download *download, const struct file_view *entry,
                      struct error *err)
{
    const char *inside = entry->path;
    if (strcmp(download->listed_as, ".") != 0) {
        if (!path_is_within(entry->path, download->listed_as))
            return error_set(err, ERR_SYSTEM, "the session listed %.200s, which is not in %.200s",
                             entry->path, download->listed_as);
        inside += strlen(download->listed_as);
        inside += *inside == '/';
    }
    if (is_excluded(download->transfer->excluded, inside))
        return true;
    if (strcmp(entry->type, "file") == 0)
        return add_file(download, entry, inside, err);
    if (strcmp(entry->type, "folder") == 0)
        return add_folder(download, entry, inside) || fail_to_write(inside, err);
    if (entry->target)
        return local_tree_make_link(download->top, inside, entry->target) ||
               fail_to_write(inside, err);
    print_note("left out %s, which is no file, folder or link", entry->path);
    return true;
}

static bool get_all(struct folder_download *download, struct error *err)
{
    AUTO_SESSION_LISTING struct session_listing listing = {
        .session = download->transfer->session,
        .path = download->transfer->path,
        .depth = LISTING_ALL_LEVELS,
    };
    while (session_listing_next(&listing, err))
        if (!add_entry(download, &listing.entry, err))
            return false;
    if (err->code != ERR_NONE || !get_files(download, err))
        return false;
    for (const struct wanted *folder = download->locked_folders; folder; folder = folder->next)
        if (!local_tree_make_folder(download->top, folder->inside, folder->mode))
            return fail_to_write(folder->inside, err);
    if (listing.has_gaps)
        return error_set(err, ERR_SYSTEM, "the copy lacks files whose paths are too long");
    if (download->missing)
        return error_set(err, ERR_SYSTEM, "the copy lacks what is named above");
    return true;
}

bool session_transfer_get_folder(const struct session_transfer *transfer, int top,
                                 struct error *err)
{
    struct folder_download download = {.transfer = transfer, .top = top};
    download.listed_as = path_in_session(transfer->path, &download.arena, err);
    bool ok = download.listed_as && get_all(&download, err);
    arena_free(&download.files_arena);
    arena_free(&download.arena);
    return ok;
}
