/* Takes a compiler's output out of one sandbox, and puts it into another. */
#pragma once

#include "sandbox/sandbox.h"

/* Start with {.frames.max = N}, and free `frames`. */
struct build {
    struct buf frames;     /* What they hold is untrusted, and only init reads it. */
    uint64_t memory_bytes; /* What it takes in a sandbox. */
    bool is_whole;         /* False if it is too large, or has a file that cannot be copied. */
};

/* For a sandbox whose compiler has just succeeded. After an error it is of no more use. */
MUST_CHECK bool build_transfer_fetch(struct sandbox *box, struct build *build, struct error *err);
/* In place of running the compiler. A failure shows in the next run. */
void build_transfer_send(struct sandbox *box, const struct build *build);
