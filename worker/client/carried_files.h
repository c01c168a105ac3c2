/* Files that a client carries from one sandbox to the next. Start with {.max_bytes = N}. */
#pragma once

#include "common/buf.h"
#include "config/config.h"

struct shelf {
    size_t max_bytes;
    size_t bytes, count;
    uint64_t version; /* Grows with every file that is put. */
    struct shelved *files;
};

/* Copies the file, in place of any at, above or below that path. If there is no room, neither is
 * kept. */
bool shelf_put(struct shelf *shelf, const char *path, struct span content, bool executable);
void shelf_forget(struct shelf *shelf, const char *path);

/* Hears of each file that was deleted, or that changed and could not be kept. */
struct shelf_observer {
    void (*outdated)(void *context, const char *path);
    void *context;
};

/* Follows the changes in a checked result, and keeps no file that may be out of date. Returns
 * whether nothing was left out. `observer` may be NULL. */
bool shelf_put_result(struct shelf *shelf, struct span result,
                      const struct shelf_observer *observer);
/* Adds a job's `files`: those put after that version, but for `except`, which may be NULL.
 * Returns how many; if there are none it adds nothing. */
size_t shelf_write(const struct shelf *shelf, uint64_t version, const char *except,
                   struct buf *job);
/* Adds all the files to a job in that language, whose program makes way for them if it can. */
void shelf_write_beside(const struct shelf *shelf, const struct language *language,
                        struct buf *job);
/* Leaves it empty, and fit for use. */
void shelf_free(struct shelf *shelf);
#define AUTO_SHELF __attribute__((cleanup(shelf_free)))
