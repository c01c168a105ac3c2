#include "guest/init/inventory.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BYTES (16 * MIB)

struct known_file {
    const char *path;
    ino_t inode;
    off_t size;
    struct timespec modified;
    bool checked;
    struct known_file *next_gone;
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

bool inventory_check(struct inventory *inventory, const char *path, const struct stat *status)
{
    struct known_file *file = find(inventory, path);
    if (!file)
        return false;
    file->checked = true;
    return file->inode == status->st_ino && file->size == status->st_size &&
           file->modified.tv_sec == status->st_mtim.tv_sec &&
           file->modified.tv_nsec == status->st_mtim.tv_nsec;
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
        *end_of_list = &file->next_gone;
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
        next = file->next_gone;
        gone(context, file->path);
        inventory_forget(inventory, file->path);
    }
}

void inventory_free(struct inventory *inventory)
{
    tdestroy(inventory->tree, free);
    *inventory = (struct inventory){0};
}
