#include "guest/init/inventory.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/glob.h"
#include "guest/frame.h"

#define MAX_BYTES (16 * MIB)

struct known_file {
    const char *path;
    ino_t inode;
    off_t size;
    struct timespec modified;
    struct timespec touched_by_step; /* Its ctime after a step had changed it. */
    bool checked;
    struct known_file *next_listed;
};

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct known_file *)left)->path,
                  ((const struct known_file *)right)->path);
}

static struct known_file *find(const struct inventory *inventory, const char *path)
{
    void *node = tfind(&(struct known_file){.path = path}, &inventory->tree, compare_paths);
    return node ? *(struct known_file **)node : NULL;
}

static size_t bytes_for(const char *path)
{
    return sizeof(struct known_file) + strlen(path) + 1;
}

static struct known_file *add(struct inventory *inventory, const char *path)
{
    if (bytes_for(path) > MAX_BYTES - inventory->bytes)
        return NULL;
    struct known_file *file = must_alloc(bytes_for(path));
    file->path = memcpy(file + 1, path, strlen(path) + 1);
    if (!tsearch(file, &inventory->tree, compare_paths)) {
        free(file);
        return NULL;
    }
    inventory->bytes += bytes_for(path);
    return file;
}

bool inventory_put(struct inventory *inventory, const char *path, const struct stat *status)
{
    struct known_file *file = find(inventory, path) ?: add(inventory, path);
    if (!file) {
        inventory->has_gaps = true;
        return false;
    }
    file->inode = status->st_ino;
    file->size = status->st_size;
    file->modified = status->st_mtim;
    file->touched_by_step = (struct timespec){0};
    return true;
}

void inventory_forget(struct inventory *inventory, const char *path)
{
    struct known_file *file = find(inventory, path);
    if (!file)
        return;
    inventory->bytes -= bytes_for(path);
    tdelete(file, &inventory->tree, compare_paths);
    free(file);
}

static bool is_same_time(struct timespec left, struct timespec right)
{
    return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

/* It is dated a nanosecond back, since the kernel's clock may be too coarse to show a change that a
 * turn makes at once. That fails for a file that was only renamed, and need not work for one. */
void inventory_note_step(struct inventory *inventory, const char *path, int fd)
{
    struct stat status;
    if (!*path || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, status.st_mtim};
    times[1].tv_nsec = MAX(times[1].tv_nsec - 1, 0);
    futimens(fd, times);
    if (fstat(fd, &status) == 0 && inventory_put(inventory, path, &status))
        find(inventory, path)->touched_by_step = status.st_ctim;
}

bool inventory_is_from_step(const struct inventory *inventory, const char *path,
                            const struct stat *status)
{
    const struct known_file *file = find(inventory, path);
    return file && is_same_time(file->touched_by_step, status->st_ctim);
}

struct files_within {
    const char *folder;
    struct known_file *first;
};

static void list_if_within(const void *node, VISIT order, void *context)
{
    struct files_within *found = context;
    struct known_file *file = *(struct known_file *const *)node;
    if ((order == postorder || order == leaf) && path_is_within(file->path, found->folder)) {
        file->next_listed = found->first;
        found->first = file;
    }
}

void inventory_move(struct inventory *inventory, const char *from, const char *to)
{
    if (!*from || !*to || strcmp(from, to) == 0)
        return;
    inventory_forget(inventory, to);
    struct files_within found = {.folder = from};
    twalk_r(inventory->tree, list_if_within, &found);
    for (struct known_file *file = found.first, *next; file; file = next) {
        char path[MAX_FILE_PATH + 1];
        struct known_file old = *file;
        bool fits = text_format(path, sizeof path, "%s%s", to, file->path + strlen(from));
        next = file->next_listed;
        inventory_forget(inventory, file->path);
        struct known_file *moved = fits ? find(inventory, path) ?: add(inventory, path) : NULL;
        if (!moved) {
            inventory->has_gaps = true;
            continue;
        }
        old.path = moved->path;
        old.next_listed = NULL;
        *moved = old;
    }
}

bool inventory_check(struct inventory *inventory, const char *path, const struct stat *status)
{
    struct known_file *file = find(inventory, path);
    if (!file)
        return false;
    file->checked = true;
    return file->inode == status->st_ino && file->size == status->st_size &&
           is_same_time(file->modified, status->st_mtim);
}

/* A file in a folder that is locked may still be there. */
static bool is_gone(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? !S_ISREG(status.st_mode) : errno != EACCES;
}

static void list_if_gone(const void *node, VISIT order, void *context)
{
    struct known_file ***end_of_list = context;
    struct known_file *file = *(struct known_file *const *)node;
    if (order != postorder && order != leaf)
        return;
    if (!file->checked && is_gone(file->path)) {
        **end_of_list = file;
        *end_of_list = &file->next_listed;
    }
    file->checked = false;
}

void inventory_sweep(struct inventory *inventory, void (*gone)(void *context, const char *path),
                     void *context)
{
    struct known_file *first = NULL;
    struct known_file **end_of_list = &first;
    twalk_r(inventory->tree, list_if_gone, (void *)&end_of_list);
    for (struct known_file *file = first, *next; file; file = next) {
        next = file->next_listed;
        gone(context, file->path);
        inventory_forget(inventory, file->path);
    }
}

void inventory_free(struct inventory *inventory)
{
    tdestroy(inventory->tree, free);
    *inventory = (struct inventory){0};
}
