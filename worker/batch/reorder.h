/* Holds results that came early until their turn: a few MiB in memory and the rest in a nameless
 * temporary file, so that one slow job neither stops the others nor fills the memory. */
#pragma once

#include "common/error.h"

enum { REORDER_WINDOW = 65536 };

struct reorder;
struct reorder *reorder_create(void);
void reorder_free(struct reorder *reorder);

/* Whether the job at that position, counted from 0, may be started. */
bool reorder_can_hold(const struct reorder *reorder, uint64_t position);
/* Copies both. Once for each position that it can hold. */
MUST_CHECK bool reorder_put(struct reorder *reorder, uint64_t position, struct span user_data,
                            struct span result, struct error *err);

bool reorder_has_next(const struct reorder *reorder);
/* The next one must be there. Both spans are valid until the next call, and a NUL follows the
 * result. */
MUST_CHECK bool reorder_take(struct reorder *reorder, struct span *user_data, struct span *result,
                             struct error *err);
