#include "guest/init/archive_walk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { NAMES_AT_ONCE = 256 };
#define MAX_NAME_BYTES (32 * MIB)

struct walk_level {
    struct walk_level *parent;
    size_t path_len;
    struct stat status;
    enum { LEVEL_NEW, LEVEL_LISTING, LEVEL_LISTED } state;
    DIR *folder;
    struct buf names;
    const char **sorted;
    size_t count, next;
};

static void enter(struct archive_walk *walk)
{
    struct walk_level *level = must_alloc(sizeof *level);
    *level = (struct walk_level){.parent = walk->level,
                                 .path_len = strlen(walk->path),
                                 .status = walk->status,
                                 .names.max = MAX_NAME_BYTES};
    walk->level = level;
}

static void leave(struct archive_walk *walk)
{
    struct walk_level *level = walk->level;
    walk->level = level->parent;
    walk->status = level->status;
    walk->name_bytes -= level->names.len;
    if (level->folder)
        closedir(level->folder);
    buf_free(&level->names);
    free((void *)level->sorted);
    free(level);
}

static void end_listing(struct walk_level *level)
{
    closedir(level->folder);
    level->folder = NULL;
    level->state = LEVEL_LISTED;
    level->sorted = (const char **)must_alloc((level->count + 1) * sizeof *level->sorted);
    const char *name = level->names.data;
    for (size_t i = 0; i < level->count; i++, name += strlen(name) + 1)
        level->sorted[i] = name;
    qsort((void *)level->sorted, level->count, sizeof *level->sorted, strings_compare_items);
}

static enum walk_event list_some(struct archive_walk *walk, struct walk_level *level)
{
    for (int i = 0; i < NAMES_AT_ONCE; i++) {
        const char *name = folder_next_name(level->folder);
        if (!name) {
            end_listing(level);
            break;
        }
        size_t size = strlen(name) + 1;
        if (size > MAX_NAME_BYTES - walk->name_bytes)
            return WALK_TOO_LARGE;
        buf_add(&level->names, name, size);
        walk->name_bytes += size;
        level->count++;
    }
    return WALK_WORKING;
}

/* What has gone since it was listed is no loss, and what is mounted here is not the session's. */
static enum walk_event explain_failure(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == EXDEV ? WALK_WORKING : WALK_LEFT_OUT;
}

static enum walk_event begin_listing(struct archive_walk *walk, struct walk_level *level)
{
    struct stat status;
    int fd = archive_open(walk->root, walk->path, &status);
    level->folder = fd < 0 ? NULL : fdopendir(fd);
    level->state = level->folder ? LEVEL_LISTING : LEVEL_LISTED;
    if (level->folder)
        return list_some(walk, level);
    enum walk_event event = explain_failure();
    fd_release(&fd);
    return event;
}

static enum walk_event visit(struct archive_walk *walk, size_t len, const char *name)
{
    if (!text_format(walk->path + len, PATH_MAX - len, "%s%s", len ? "/" : "", name))
        return WALK_LEFT_OUT;
    if (!archive_stat(walk->root, walk->path, &walk->status))
        return explain_failure();
    if (S_ISDIR(walk->status.st_mode))
        enter(walk);
    return WALK_ENTRY;
}

enum walk_event archive_walk_next(struct archive_walk *walk)
{
    if (!walk->level) {
        if (walk->root == ARCHIVE_ROOTS - 1)
            return WALK_END;
        walk->root += walk->has_begun;
        walk->has_begun = true;
        enter(walk);
    }
    struct walk_level *level = walk->level;
    walk->path[level->path_len] = '\0';
    if (level->state == LEVEL_NEW)
        return begin_listing(walk, level);
    if (level->state == LEVEL_LISTING)
        return list_some(walk, level);
    if (level->next < level->count)
        return visit(walk, level->path_len, level->sorted[level->next++]);
    leave(walk);
    return walk->level ? WALK_FOLDER_END : WALK_WORKING;
}

void archive_walk_free(struct archive_walk *walk)
{
    while (walk->level)
        leave(walk);
}
