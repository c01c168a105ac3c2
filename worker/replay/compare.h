/* Whether two results give the same answer. docs/replay.md lists what counts. */
#pragma once

#include "common/buf.h"

enum { MAX_DIFFERENCES_BYTES = 16 * 1024 * 1024 };

/* Both must have passed json_check. Adds {"field","diff"} to the open JSON array in `out` for each
 * difference, or for the first few if there are many, and returns how many there are. */
size_t compare_results(struct span before, struct span after, struct buf *out);
