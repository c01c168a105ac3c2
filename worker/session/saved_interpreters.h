/* What a checkpoint says of a session's interpreters. Their states lie one after the other in the
 * bytes of its variables, in this order. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"
#include "common/error.h"

struct saved_interpreter {
    const char *name, *language, *cwd; /* The last may be NULL. */
    uint64_t turns;
    uint64_t kernel_turns; /* As init counts them, with those that only inspect. */
    uint64_t state_bytes;  /* 0 if it has no state. */
    bool is_lost;          /* It had died, and no result had said so. */
};

/* The session's own is first. */
struct saved_interpreters {
    struct saved_interpreter *items;
    size_t count;
};

/* Adds an array to an open object. */
void saved_interpreters_put(struct buf *out, const char *name, struct saved_interpreters saved);
MUST_CHECK bool saved_interpreters_read(struct span array, struct saved_interpreters *saved,
                                        struct arena *arena, struct error *err);
