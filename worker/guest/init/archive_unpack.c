#include "guest/init/archive_unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest/init/archive_output.h"
#include "guest/init/archive_paths.h"

struct archive_unpacker {
    struct init *init;
    struct buf chunk;
    /* The latest file, which is open until a record comes that is not its data. */
    int fd;
    struct record_head file;
    char path[PATH_MAX];
};

struct archive_unpacker *archive_unpack_begin(struct init *init)
{
    struct archive_unpacker *unpacker = must_alloc(sizeof *unpacker);
    *unpacker = (struct archive_unpacker){.init = init, .chunk.max = MAX_CHUNK_BYTES, .fd = -1};
    return unpacker;
}

void archive_unpack_add_bytes(struct archive_unpacker *unpacker, struct span bytes)
{
    buf_add_span(&unpacker->chunk, bytes);
}

static int root_of(const struct record_head *head)
{
    return folder_fd(archive_root_folder(head->root));
}

static bool fail_to_write(const struct record_head *head, struct error *err)
{
    const char *root = folder_path(archive_root_folder(head->root));
    if (errno == ENOSPC)
        return error_set(err, ERR_TOO_LARGE, "its files in %s do not fit in limits.disk_mb", root);
    return error_set(err, errno == ENOMEM ? ERR_NO_MEMORY : ERR_INVALID,
                     "a file in %s cannot be written: %m", root);
}

struct file_times {
    struct timespec both[2];
};

static struct file_times times_of(const struct record_head *head)
{
    return (struct file_times){
        {{.tv_nsec = UTIME_OMIT}, {.tv_sec = head->modified_s, .tv_nsec = head->modified_ns}}};
}

/* So that the next turn does not seem to have made it, and can report its deletion. */
static void add_to_inventory(const struct archive_unpacker *unpacker, enum archive_root root,
                             const char *path, const struct stat *status)
{
    if (root == ROOT_WORK && strlen(path) < MAX_FILE_PATH && !strstr(path, "__pycache__/"))
        inventory_put(&unpacker->init->input.files, path, status);
}

static bool end_file(struct archive_unpacker *unpacker, struct error *err)
{
    const struct record_head *file = &unpacker->file;
    AUTO_FD int fd = unpacker->fd;
    struct stat status;
    unpacker->fd = -1;
    if (fd < 0)
        return true;
    if (ftruncate(fd, (off_t)file->position) != 0 || fchmod(fd, file->mode & ALLPERMS) != 0 ||
        futimens(fd, times_of(file).both) != 0 || fstat(fd, &status) != 0)
        return fail_to_write(file, err);
    add_to_inventory(unpacker, file->root, unpacker->path, &status);
    return true;
}

static bool write_data(const struct archive_unpacker *unpacker, const struct archive_record *record,
                       struct error *err)
{
    if (unpacker->fd < 0)
        return error_set(err, ERR_INVALID, "it has data that belongs to no file");
    return (lseek(unpacker->fd, (off_t)record->head.position, SEEK_SET) >= 0 &&
            fd_write_all(unpacker->fd, record->data)) ||
           fail_to_write(&unpacker->file, err);
}

static bool make_folder(int root, const char *path)
{
    struct stat status;
    if (mkdirat(root, path, 0700) == 0)
        return true;
    if (errno != EEXIST || fstatat(root, path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    errno = EEXIST;
    return S_ISDIR(status.st_mode);
}

static bool make_hard_link(const struct archive_unpacker *unpacker,
                           const struct archive_record *record)
{
    enum archive_root root = record->head.root;
    struct stat status;
    if (archive_link(root, record->data.data, record->path)) {
        if (archive_stat(root, record->path, &status))
            add_to_inventory(unpacker, root, record->path, &status);
        return true;
    }
    /* The first name could not be read as the archive was made. */
    if (errno != ENOENT)
        return false;
    archive_send_note(&unpacker->init->worker, ARCHIVE_LEFT_OUT, root, record->path);
    return true;
}

static bool make_entry(struct archive_unpacker *unpacker, const struct archive_record *record)
{
    int root = root_of(&record->head);
    switch (record->head.kind) {
    case RECORD_FOLDER:
        return make_folder(root, record->path);
    case RECORD_SYMLINK:
        return symlinkat(record->data.data, root, record->path) == 0 &&
               utimensat(root, record->path, times_of(&record->head).both, AT_SYMLINK_NOFOLLOW) ==
                   0;
    case RECORD_HARD_LINK:
        return make_hard_link(unpacker, record);
    default:
        unpacker->file = record->head;
        text_format(unpacker->path, sizeof unpacker->path, "%s", record->path);
        unpacker->fd = openat(root, record->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        return unpacker->fd >= 0;
    }
}

/* One that the engine made, on the way to a mount, is not the session's to change. */
static bool end_folder(const struct archive_record *record)
{
    int root = root_of(&record->head);
    return (utimensat(root, record->path, times_of(&record->head).both, AT_SYMLINK_NOFOLLOW) == 0 &&
            fchmodat(root, record->path, record->head.mode & ALLPERMS, 0) == 0) ||
           errno == EPERM;
}

static bool write_record(struct archive_unpacker *unpacker, const struct archive_record *record,
                         struct error *err)
{
    if (record->head.kind == RECORD_DATA)
        return write_data(unpacker, record, err);
    if (!end_file(unpacker, err))
        return false;
    if (record->head.kind == RECORD_FOLDER_END)
        return end_folder(record) || fail_to_write(&record->head, err);
    if (make_entry(unpacker, record))
        return true;
    /* The new interpreter has made files of its own. */
    int root = root_of(&record->head);
    bool has_made_way = errno == EEXIST && (unlinkat(root, record->path, 0) == 0 ||
                                            unlinkat(root, record->path, AT_REMOVEDIR) == 0);
    return (has_made_way && make_entry(unpacker, record)) || fail_to_write(&record->head, err);
}

bool archive_unpack_chunk(struct archive_unpacker *unpacker, struct error *err)
{
    for (struct span rest = buf_span(&unpacker->chunk); rest.len;) {
        struct archive_record record;
        if (unpacker->chunk.overflowed || !archive_take(&rest, &record))
            return error_set(err, ERR_INVALID, "it has a malformed record of a file");
        if (!write_record(unpacker, &record, err))
            return false;
    }
    buf_truncate(&unpacker->chunk, 0);
    return true;
}

bool archive_unpack_end(struct archive_unpacker *unpacker, struct error *err)
{
    return end_file(unpacker, err);
}

void archive_unpack_free(struct archive_unpacker *unpacker)
{
    if (!unpacker)
        return;
    fd_release(&unpacker->fd);
    buf_free(&unpacker->chunk);
    free(unpacker);
}
