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
/* Whether the file is as it was put. It then need not be looked for by the next sweep. */
bool inventory_check(struct inventory *inventory, const char *path, const struct stat *status);
/* Reports and forgets the paths that are regular files no more. */
void inventory_sweep(struct inventory *inventory, void (*gone)(void *context, const char *path),
                     void *context);
void inventory_free(struct inventory *inventory);
