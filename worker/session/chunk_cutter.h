/* Cuts a stream into chunks where its content says, so that bytes which are added or removed move
 * only the cuts beside them. Start with {0}. */
#pragma once

#include "common/buf.h"

struct chunk_cutter {
    struct buf chunk;
    uint64_t rolling;
};

/* Moves bytes from the front into `chunk`, and returns whether that is now complete. The caller
 * must then empty it. */
bool chunk_cutter_take(struct chunk_cutter *cutter, struct span *bytes);
