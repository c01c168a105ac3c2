#include "guest/init/file_tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest/file_errors.h"
#include "guest/init/file_memory.h"
#include "guest/init/folders.h"

/* Each level holds descriptors. A slice must be long enough to reach the deepest. */
enum { MAX_DEPTH = 100, CALLS_PER_SLICE = 400, CALLS_PER_CHUNK = 10 };

/* Adds a name to the first `len` bytes of an inventory's path, and returns the new length. A path
 * that the inventory cannot have is empty, and so are those below it. */
static size_t extend(char path[MAX_FILE_PATH + 1], size_t len, const char *name)
{
    if (len && text_format(path + len, MAX_FILE_PATH + 1 - len, "/%s", name))
        return strlen(path);
    return 0;
}

static const char *first_bytes(char *path, size_t len)
{
    path[len] = '\0';
    return path;
}

struct removal {
    struct inventory *files;
    int top;
    unsigned depth, calls_left;
    char path[MAX_FILE_PATH + 1];
};

/* Its owner could do the same, and some tools leave their caches read-only. */
static DIR *unlock_and_list(int parent, const char *name)
{
    struct stat status;
    AUTO_FD int handle = openat(parent, name, O_PATH | O_NOFOLLOW | O_DIRECTORY | O_CLOEXEC);
    if (handle < 0 || fstat(handle, &status) != 0)
        return NULL;
    if ((status.st_mode & S_IRWXU) != S_IRWXU &&
        !safe_open_chmod(handle, (status.st_mode & ALLPERMS) | S_IRWXU))
        return NULL;
    return folder_list(handle, ".");
}

static enum slice move_to_top(const struct removal *removal, int folder, const char *name)
{
    static unsigned long serial;
    char new_name[32];
    text_format(new_name, sizeof new_name, ".removed-%lx", serial++);
    bool ok = renameat(folder, name, removal->top, new_name) == 0;
    return ok || errno == ENOTEMPTY || errno == ENOTDIR ? SLICE_MORE : SLICE_FAILED;
}

static enum slice remove_entry(struct removal *removal, int folder, const char *name, size_t len);

static enum slice remove_full_folder(struct removal *removal, int parent, const char *name,
                                     size_t len)
{
    AUTO_DIR DIR *dir = unlock_and_list(parent, name);
    if (!dir)
        return SLICE_FAILED;
    if (removal->depth == MAX_DEPTH)
        return move_to_top(removal, parent, name);
    if (removal->depth++ == 0)
        removal->top = dirfd(dir);
    for (const char *child = folder_next_name(dir); child; child = folder_next_name(dir)) {
        enum slice slice =
            remove_entry(removal, dirfd(dir), child, extend(removal->path, len, child));
        if (slice != SLICE_DONE)
            return slice;
    }
    removal->depth--;
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return SLICE_DONE;
    return errno == ENOTEMPTY ? SLICE_MORE : SLICE_FAILED;
}

static enum slice remove_entry(struct removal *removal, int folder, const char *name, size_t len)
{
    if (removal->calls_left-- == 0)
        return SLICE_MORE;
    if (unlinkat(folder, name, 0) == 0) {
        if (len)
            inventory_forget(removal->files, removal->path);
        return SLICE_DONE;
    }
    if (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0)
        return SLICE_DONE;
    /* A mount gives EBUSY, and so is never entered. */
    if (errno == ENOTEMPTY)
        return remove_full_folder(removal, folder, name, len);
    return errno == ENOENT ? SLICE_DONE : SLICE_FAILED;
}

enum slice tree_remove_some(const struct checked_path *path, struct inventory *files)
{
    struct removal removal = {.files = files, .calls_left = CALLS_PER_SLICE};
    memcpy(removal.path, path->in_work, sizeof removal.path);
    return remove_entry(&removal, path->folder, path->name, strlen(removal.path));
}

/* A folder, or a regular file, whose content is being copied. */
struct open_copy {
    DIR *dir; /* NULL for a file. */
    int from, to;
    struct stat status;
    size_t path_len;
};

struct tree_copy {
    const struct checked_path *from, *to;
    struct inventory *files;
    bool has_begun;
    size_t depth;
    struct open_copy open[MAX_DEPTH];
    char path[MAX_FILE_PATH + 1];
};

struct tree_copy *tree_copy_begin(const struct checked_path *from, const struct checked_path *to,
                                  struct inventory *files)
{
    struct tree_copy *copy = must_alloc(sizeof *copy);
    copy->from = from;
    copy->to = to;
    copy->files = files;
    memcpy(copy->path, to->in_work, sizeof copy->path);
    return copy;
}

static void close_latest(struct tree_copy *copy)
{
    struct open_copy *latest = &copy->open[--copy->depth];
    folder_list_close(&latest->dir);
    fd_release(&latest->from);
    fd_release(&latest->to);
}

void tree_copy_free(struct tree_copy *copy)
{
    while (copy && copy->depth)
        close_latest(copy);
    free(copy);
}

static bool has_room(const struct tree_copy *copy, uint64_t bytes)
{
    return !copy->to->is_in_memory || file_memory_has_room(bytes);
}

static void note_latest(struct tree_copy *copy)
{
    const struct open_copy *latest = &copy->open[copy->depth - 1];
    if (!latest->dir && latest->path_len)
        inventory_note_step(copy->files, first_bytes(copy->path, latest->path_len), latest->to);
}

static bool copy_link(int from, const char *name, int to, const char *new_name)
{
    char target[PATH_MAX] = "";
    return readlinkat(from, name, target, sizeof target - 1) > 0 &&
           symlinkat(target, to, new_name) == 0;
}

static bool open_both(struct open_copy *entry, int from, const char *name, int to,
                      const char *new_name)
{
    int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    entry->from = openat(from, name, O_RDONLY | flags);
    if (entry->from < 0 || fstat(entry->from, &entry->status) != 0)
        return false;
    if (S_ISREG(entry->status.st_mode)) {
        entry->to = openat(to, new_name, O_WRONLY | O_CREAT | O_EXCL | flags, 0600);
        return entry->to >= 0;
    }
    entry->dir = folder_list(entry->from, ".");
    if (entry->dir && mkdirat(to, new_name, 0700) == 0)
        entry->to = openat(to, new_name, O_RDONLY | O_DIRECTORY | flags);
    return entry->to >= 0;
}

static bool begin_entry(struct tree_copy *copy, int from, const char *name, int to,
                        const char *new_name, size_t path_len)
{
    struct stat status;
    struct stat parent;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || fstat(from, &parent) != 0 ||
        !has_room(copy, FILE_OVERHEAD_BYTES))
        return false;
    if (S_ISLNK(status.st_mode))
        return copy_link(from, name, to, new_name);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return mknodat(to, new_name, status.st_mode, 0) == 0;
    if (status.st_dev != parent.st_dev || copy->depth == MAX_DEPTH) {
        errno = copy->depth == MAX_DEPTH ? FILE_IS_TOO_DEEP : EBUSY;
        return false;
    }
    struct open_copy *entry = &copy->open[copy->depth++];
    *entry = (struct open_copy){.from = -1, .to = -1, .path_len = path_len};
    if (!open_both(entry, from, name, to, new_name))
        return false;
    note_latest(copy);
    return true;
}

static bool finish_latest(struct tree_copy *copy)
{
    const struct open_copy *latest = &copy->open[copy->depth - 1];
    struct timespec times[2] = {latest->status.st_atim, latest->status.st_mtim};
    if (fchmod(latest->to, latest->status.st_mode & ALLPERMS) != 0 ||
        futimens(latest->to, times) != 0)
        return false;
    note_latest(copy);
    close_latest(copy);
    return true;
}

static bool copy_chunk(struct tree_copy *copy, const struct open_copy *file)
{
    char chunk[FRAME_CHUNK];
    ssize_t got = read(file->from, chunk, sizeof chunk);
    if (got <= 0)
        return got == 0 && finish_latest(copy);
    if (!has_room(copy, (uint64_t)got) ||
        !fd_write_all(file->to, (struct span){chunk, (size_t)got}))
        return false;
    note_latest(copy);
    return true;
}

static bool copy_next(struct tree_copy *copy)
{
    const struct open_copy *latest = &copy->open[copy->depth - 1];
    if (!latest->dir)
        return copy_chunk(copy, latest);
    const char *name = folder_next_name(latest->dir);
    if (!name)
        return finish_latest(copy);
    return begin_entry(copy, latest->from, name, latest->to, name,
                       extend(copy->path, latest->path_len, name));
}

enum slice tree_copy_some(struct tree_copy *copy)
{
    if (!copy->has_begun && !begin_entry(copy, copy->from->folder, copy->from->name,
                                         copy->to->folder, copy->to->name, strlen(copy->path)))
        return SLICE_FAILED;
    copy->has_begun = true;
    for (int calls = 0; copy->depth && calls < CALLS_PER_SLICE; calls += CALLS_PER_CHUNK)
        if (!copy_next(copy))
            return SLICE_FAILED;
    return copy->depth ? SLICE_MORE : SLICE_DONE;
}
