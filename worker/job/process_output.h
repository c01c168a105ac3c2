/* Makes a piece of a process's stream fit to be returned. A stream is read in pieces that may end
 * anywhere, and may lose its older part, so this keeps characters whole and secrets masked. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"

/* From where the last piece's `used` ended, or else from the oldest byte that is left. */
struct output_window {
    struct span bytes;
    bool follows_loss;
    bool is_last;    /* The stream ends here. */
    bool was_killed; /* So the end may cut a secret. */
};

struct output_taken {
    size_t skipped; /* At the start, after a loss. These are lost too. */
    size_t used;    /* With those. The rest must start the next window. */
};

/* Adds the text to `out`, and raises its cap as needed. */
struct output_taken process_output_take(struct strings secrets, const struct output_window *window,
                                        struct buf *out);
/* How much of a stream's end must be kept, for a read to give `wanted` bytes after a loss. */
size_t process_output_kept_bytes(struct strings secrets, size_t wanted);
/* The secrets, and each as a terminal shows it, with CR before every LF. */
struct strings process_output_terminal_secrets(struct strings secrets, struct arena *arena);
