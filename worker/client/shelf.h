/* Files that a client carries from one sandbox to the next. Start with {.max_bytes = N}. */
#pragma once

#include "common/buf.h"

struct shelf {
    size_t max_bytes;
    size_t bytes, count;
    uint64_t version; /* Grows with every file that is put. */
    struct shelved *files;
};

/* Copies the file, in place of any at, above or below that path. If there is no room, neither is
 * kept. */
bool shelf_put(struct shelf *shelf, const char *path, struct span content, bool executable);
/* Puts the files of a checked result. Returns how many could not be kept. */
size_t shelf_put_result(struct shelf *shelf, struct span result);
/* Adds a job's `files`: those put after that version, but for `except`, which may be NULL.
 * Returns how many; if there are none it adds nothing. */
size_t shelf_write(const struct shelf *shelf, uint64_t version, const char *except,
                   struct buf *job);
void shelf_free(struct shelf *shelf);
#define AUTO_SHELF __attribute__((cleanup(shelf_free)))
