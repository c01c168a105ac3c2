/* Keeps a stream's ring from overwriting what its named readers have yet to read. A reader that has
 * gone must not stop the writer for good, so each has only so long to come back. Start with {0}. */
#pragma once

#include "guest/output_ring.h"
#include "guest/process_frames.h"

struct output_holds {
    struct output_hold {
        bool is_active;
        uint64_t from;
        int64_t until_ms; /* 0 until there is something new for its reader. */
    } each[PROCESS_READERS];
};

/* That reader has read up to `from`, and its time starts anew. */
void output_holds_set(struct output_holds *holds, size_t reader, uint64_t from);
/* For when there is output to add: how many bytes the ring may take. If none, *retry_ms says when
 * that changes though nobody reads. */
size_t output_holds_room(struct output_holds *holds, const struct output_ring *ring, int64_t now_ms,
                         int64_t *retry_ms);
