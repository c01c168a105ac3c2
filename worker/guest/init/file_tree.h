/* Removes and copies whole folders, a slice of a few milliseconds at a time, so that init attends
 * to its other work in between. No link is followed, and no other mount is entered. Call these as
 * the job's user. */
#pragma once

#include "guest/init/inventory.h"
#include "guest/init/safe_open.h"

/* After SLICE_FAILED, errno says why. */
enum slice { SLICE_DONE, SLICE_MORE, SLICE_FAILED };

/* It keeps nothing between slices. What is not there counts as removed. */
enum slice tree_remove_some(const struct checked_path *path, struct inventory *files);

struct tree_copy;
/* Borrows all three. `to` must not exist. Modes and times are kept. */
struct tree_copy *tree_copy_begin(const struct checked_path *from, const struct checked_path *to,
                                  struct inventory *files);
enum slice tree_copy_some(struct tree_copy *copy);
/* Accepts NULL. */
void tree_copy_free(struct tree_copy *copy);
