/* Keeps the end of a stream that may be endless. Start with {.capacity = N}, above 0. */
#pragma once

#include "common/base.h"

struct output_ring {
    char *bytes; /* NULL until the first are added. */
    size_t capacity;
    uint64_t written; /* The offset, in the stream, of the next byte. */
};

void output_ring_add(struct output_ring *ring, struct span bytes);
/* The offset of the oldest byte that it still has. */
uint64_t output_ring_start(const struct output_ring *ring);
/* The first part of the bytes `from` to `to`, which it must have. Empty if those are equal. */
struct span output_ring_piece(const struct output_ring *ring, uint64_t from, uint64_t to);
void output_ring_free(struct output_ring *ring);
