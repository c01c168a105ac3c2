/* The files of WORK_FOLDER as they last were, to tell which have changed and which are gone.
 * Start with {0}. */
#pragma once

#include <sys/stat.h>

#include "common/base.h"

struct inventory {
    void *tree;
    size_t bytes;
    bool has_gaps; /* Files may have come or changed without its being told. */
};

/* Adds the file, or brings it up to date. Returns false if the inventory is full. */
bool inventory_put(struct inventory *inventory, const char *path, const struct stat *status);
void inventory_forget(struct inventory *inventory, const char *path);
/* For a file that a step has just written or moved, so that no turn seems to have made it. Call it
 * as the file's owner. It ignores an empty path, and all but regular files. */
void inventory_note_step(struct inventory *inventory, const char *path, int fd);
/* Whether nothing has touched the file since then. */
bool inventory_is_from_step(const struct inventory *inventory, const char *path,
                            const struct stat *status);
/* For a file or a folder that a step has renamed. It ignores empty paths. */
void inventory_move(struct inventory *inventory, const char *from, const char *to);
/* Whether the file is as it was put. It then need not be looked for by the next sweep. */
bool inventory_check(struct inventory *inventory, const char *path, const struct stat *status);
/* Reports and forgets the paths that are regular files no more. */
void inventory_sweep(struct inventory *inventory, void (*gone)(void *context, const char *path),
                     void *context);
void inventory_free(struct inventory *inventory);
