#include "guest/init/build_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "guest/init/switch_user.h"
#include "guest/layout.h"

enum { INODE_BYTES = 1024, MAX_HOLE_BYTES = 1024 * 1024 };

/* A file's next bytes, or a link's target, follow it. A folder has one piece before its entries
 * and one after, since its mode may forbid writing. */
struct piece {
    uint32_t mode;
    uint32_t is_last; /* Of its file or folder, which now gets its mode. */
    uint32_t path_len;
    char path[MAX_FILE_PATH]; /* Only `path_len` bytes travel. */
};
#define PIECE_HEAD_SIZE offsetof(struct piece, path)

struct build_walk {
    struct frame_stream *worker;
    struct piece piece;
    uint64_t bytes_left;
};

static bool send_piece(struct build_walk *walk, mode_t mode, bool is_last, struct span bytes)
{
    struct piece *piece = &walk->piece;
    piece->mode = mode;
    piece->is_last = is_last;
    piece->path_len = (uint32_t)strlen(piece->path);
    struct span head = {(const char *)piece, PIECE_HEAD_SIZE + piece->path_len};
    size_t size = FRAME_HEADER_SIZE + head.len + bytes.len;
    if (size > walk->bytes_left)
        return false;
    walk->bytes_left -= size;
    frame_stream_send(walk->worker, FRAME_BUILD_PIECE, head, bytes);
    return true;
}

static bool send_file(struct build_walk *walk, const struct stat *status)
{
    static char chunk[FRAME_CHUNK];
    AUTO_FD int fd = open(walk->piece.path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    off_t left = status->st_size;
    do {
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got < 0 || (got == 0 && left > 0))
            return false;
        left -= got;
        if (!send_piece(walk, status->st_mode, left <= 0, (struct span){chunk, (size_t)got}))
            return false;
    } while (left > 0);
    return true;
}

static bool send_link(struct build_walk *walk, mode_t mode)
{
    static char target[PATH_MAX];
    ssize_t len = readlink(walk->piece.path, target, sizeof target);
    return len > 0 && send_piece(walk, mode, true, (struct span){target, (size_t)len});
}

/* A hard link or a sparse file would come back as something else, which takes more memory. */
static bool can_be_copied(const struct stat *status)
{
    return status->st_nlink == 1 && status->st_size <= status->st_blocks * 512 + MAX_HOLE_BYTES;
}

static bool send_entries(struct build_walk *walk);

static bool send_entry(struct build_walk *walk)
{
    struct stat status;
    if (lstat(walk->piece.path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        return send_piece(walk, status.st_mode, false, (struct span){0}) && send_entries(walk) &&
               send_piece(walk, status.st_mode, true, (struct span){0});
    if (!can_be_copied(&status))
        return false;
    if (S_ISLNK(status.st_mode))
        return send_link(walk, status.st_mode);
    return S_ISREG(status.st_mode) && send_file(walk, &status);
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Of the folder at the piece's path. The bound on a path also bounds the depth of the recursion. */
static bool send_entries(struct build_walk *walk)
{
    char *path = walk->piece.path;
    size_t len = strlen(path);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_child, alphasort);
    bool ok = count >= 0;
    for (int i = 0; i < count; i++) {
        ok = ok && text_format(path + len, MAX_FILE_PATH - len, "/%s", entries[i]->d_name) &&
             send_entry(walk);
        free(entries[i]);
    }
    free(entries);
    path[len] = '\0';
    return ok;
}

static uint64_t measure_memory(void)
{
    struct statfs usage;
    if (statfs(BUILD_FOLDER, &usage) != 0)
        return UINT64_MAX;
    return (usage.f_blocks - usage.f_bfree) * (uint64_t)usage.f_bsize +
           (usage.f_files - usage.f_ffree) * INODE_BYTES;
}

bool build_folder_send(struct frame_stream *worker, struct frame *frame, struct error *err)
{
    struct build_walk walk = {.worker = worker, .piece.path = BUILD_FOLDER};
    if (!frame_take_struct(frame, &walk.bytes_left, sizeof walk.bytes_left))
        return error_set(err, ERR_SYSTEM, "a malformed request for the build");
    struct build_report report = {.memory_bytes = measure_memory()};
    switch_user_for_files(BUILD_USER);
    report.is_whole = report.memory_bytes <= walk.bytes_left && send_entries(&walk);
    switch_user_for_files(0);
    frame_stream_send(worker, FRAME_BUILD_END, SPAN_OF_STRUCT(report), (struct span){0});
    return true;
}

static bool write_piece(const struct piece *piece, struct span bytes)
{
    mode_t permissions = piece->mode & ALLPERMS;
    if (S_ISDIR(piece->mode))
        return (piece->is_last ? chmod(piece->path, permissions) : mkdir(piece->path, 0700)) == 0;
    if (S_ISLNK(piece->mode)) {
        char target[PATH_MAX];
        return text_format(target, sizeof target, "%.*s", (int)bytes.len, bytes.data) &&
               symlink(target, piece->path) == 0;
    }
    AUTO_FD int fd =
        open(piece->path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0 && fd_write_all(fd, bytes) && (!piece->is_last || fchmod(fd, permissions) == 0);
}

bool build_folder_add_piece(struct frame *frame, struct error *err)
{
    struct piece piece = {0};
    if (!frame_take_struct(frame, &piece, PIECE_HEAD_SIZE) || piece.path_len >= MAX_FILE_PATH ||
        !frame_take_struct(frame, piece.path, piece.path_len))
        return error_set(err, ERR_SYSTEM, "a malformed piece of a build");
    /* So a piece can do nothing that the compiler could not. */
    switch_user_for_files(BUILD_USER);
    bool ok = write_piece(&piece, frame->payload);
    if (!ok)
        error_format(err, errno == ENOMEM ? ERR_NO_MEMORY : ERR_SYSTEM, "cannot write %s: %m",
                     piece.path);
    switch_user_for_files(0);
    return ok;
}
