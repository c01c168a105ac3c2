/* Copies a folder into a session, with many entries in each step. */
#include "commands/session_transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/session_listing.h"
#include "commands/command.h"
#include "common/glob.h"
#include "common/json_write.h"

enum { ENTRIES_PER_STEP = 2000 };

struct folder_upload {
    const struct session_transfer *transfer;
    size_t source_len;
    bool target_exists;
    struct buf step;
    size_t entries; /* In `step`. */
    bool has_sent;
    char path[PATH_MAX]; /* Of the current entry, in the session. */
};

static bool send_step(struct folder_upload *upload, struct error *err)
{
    if (upload->entries == 0)
        return true;
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    json_close_array(&upload->step);
    bool ok = session_client_call(upload->transfer->session, &upload->step, &result, err);
    upload->has_sent = upload->has_sent || ok || err->code == ERR_INVALID;
    upload->entries = 0;
    buf_free(&upload->step);
    return ok;
}

static struct buf *begin_entry(struct folder_upload *upload)
{
    if (upload->entries++ == 0) {
        upload->step = session_client_begin_files(upload->transfer->session, "session.write");
        json_open_array(&upload->step, "files");
    }
    json_open_object(&upload->step, NULL);
    session_client_put_name(&upload->step, "path", upload->path);
    return &upload->step;
}

/* With one more piece, in base64, a step is still well within a message. */
static bool end_entry(struct folder_upload *upload, struct error *err)
{
    json_close_object(&upload->step);
    return (upload->entries < ENTRIES_PER_STEP &&
            upload->step.len < upload->transfer->piece_bytes) ||
           send_step(upload, err);
}

static bool fail_to_read(const FTSENT *entry, struct error *err)
{
    return error_set(err, ERR_SYSTEM, "cannot read %s: %m", entry->fts_path);
}

static mode_t mode_of(const FTSENT *entry)
{
    return entry->fts_statp->st_mode & ACCESSPERMS;
}

static bool add_file(struct folder_upload *upload, const FTSENT *file, struct error *err)
{
    AUTO_FD int fd = open(file->fts_accpath, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUF struct buf piece = {.max = upload->transfer->piece_bytes};
    bool is_last = false;
    for (uint64_t offset = 0; !is_last; offset += piece.len) {
        buf_truncate(&piece, 0);
        if (fd < 0 || !buf_fill(&piece, fd))
            return fail_to_read(file, err);
        is_last = piece.len < piece.max;
        struct buf *entry = begin_entry(upload);
        json_put_base64(entry, "content_base64", buf_span(&piece));
        json_put_int(entry, "mode", mode_of(file) | (is_last ? 0 : S_IWUSR));
        if (offset)
            json_put_int(entry, "offset", (int64_t)offset);
        else
            json_put_bool(entry, "replace", true);
        if (!end_entry(upload, err))
            return false;
    }
    return true;
}

static bool add_link(struct folder_upload *upload, const FTSENT *link, struct error *err)
{
    char target[PATH_MAX] = "";
    if (readlink(link->fts_accpath, target, sizeof target - 1) < 0)
        return fail_to_read(link, err);
    struct buf *entry = begin_entry(upload);
    json_put_text(entry, "type", "link");
    session_client_put_name(entry, "target", target);
    return end_entry(upload, err);
}

/* One that its owner may not write in gets its own mode last. */
static bool add_folder(struct folder_upload *upload, const FTSENT *folder, struct error *err)
{
    bool is_filled = folder->fts_info == FTS_DP;
    if ((folder->fts_level == FTS_ROOTLEVEL && upload->target_exists) ||
        (is_filled && (mode_of(folder) & S_IRWXU) == S_IRWXU))
        return true;
    struct buf *entry = begin_entry(upload);
    json_put_text(entry, "type", "folder");
    json_put_int(entry, "mode", mode_of(folder) | (is_filled ? 0 : S_IRWXU));
    json_put_bool(entry, "replace", true);
    return end_entry(upload, err);
}

static bool add_entry(struct folder_upload *upload, const FTSENT *entry, struct error *err)
{
    const char *inside = entry->fts_path + MIN(upload->source_len, entry->fts_pathlen);
    inside += strspn(inside, "/");
    if (!text_format(upload->path, sizeof upload->path, "%s/%s", upload->transfer->path, inside))
        return error_set(err, ERR_SYSTEM, "the path %.200s... is too long", entry->fts_path);
    switch (entry->fts_info) {
    case FTS_D:
    case FTS_DP:
        return add_folder(upload, entry, err);
    case FTS_F:
        return add_file(upload, entry, err);
    case FTS_SL:
        return add_link(upload, entry, err);
    case FTS_DEFAULT:
        print_note("left out %s, which is no file, folder or link", entry->fts_path);
        return true;
    default:
        errno = entry->fts_errno ?: ELOOP;
        return fail_to_read(entry, err);
    }
}

static bool add_all(struct folder_upload *upload, FTS *walk, struct error *err)
{
    for (FTSENT *entry = fts_read(walk); entry; entry = fts_read(walk)) {
        if (entry->fts_level > FTS_ROOTLEVEL &&
            glob_any_matches(upload->transfer->excluded, entry->fts_name))
            fts_set(walk, entry, FTS_SKIP);
        else if (!add_entry(upload, entry, err))
            return false;
    }
    if (errno)
        return error_set(err, ERR_SYSTEM, "cannot read the folder: %m");
    return send_step(upload, err);
}

static bool check_target(struct folder_upload *upload, struct error *err)
{
    const struct session_transfer *transfer = upload->transfer;
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct file_view target = {0};
    upload->target_exists = session_stat(transfer->session, transfer->path, &result, &target, err);
    if (!upload->target_exists)
        return strcmp(result.view.error_reason ?: "", "not_found") == 0;
    if (!file_view_leads_to_folder(&target))
        return error_set(err, ERR_INVALID, "the session's %s is not a folder", transfer->path);
    return true;
}

/* So that a folder is put in the same steps each time. */
static int compare_names(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

bool session_transfer_put_folder(const struct session_transfer *transfer, const char *source,
                                 struct error *err)
{
    struct folder_upload upload = {.transfer = transfer, .source_len = strlen(source)};
    if (!check_target(&upload, err))
        return false;
    AUTO_FREE char *top = must_strdup(source);
    FTS *walk =
        fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
    if (!walk)
        return error_set(err, ERR_SYSTEM, "cannot read %s: %m", source);
    bool ok = add_all(&upload, walk, err);
    fts_close(walk);
    buf_free(&upload.step);
    if (!ok && upload.has_sent)
        error_suffix(err, ". The copy is incomplete");
    return ok;
}
