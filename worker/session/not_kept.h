/* Gathers the names of what a checkpoint does not hold, up to a bound. Start with {0}. */
#pragma once

#include "common/buf.h"

struct not_kept {
    struct buf members; /* A JSON array that is not closed, or empty. */
    size_t left_out;
};

/* It masks the secrets. */
void not_kept_add(struct not_kept *names, struct strings secrets, struct span name);
void not_kept_add_all(struct not_kept *names, struct strings more);
/* Fills `out` with the JSON array. Its last entry counts the names that had no room, if any. */
void not_kept_encode(const struct not_kept *names, struct buf *out);
void not_kept_free(struct not_kept *names);
#define AUTO_NOT_KEPT __attribute__((cleanup(not_kept_free)))
