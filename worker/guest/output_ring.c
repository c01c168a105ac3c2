#include "guest/output_ring.h"

#include <stdlib.h>
#include <string.h>

void output_ring_add(struct output_ring *ring, struct span bytes)
{
    /* Not zeroed, so that its pages take memory only once they are used. */
    if (!ring->bytes)
        ring->bytes = must_realloc(NULL, ring->capacity);
    while (bytes.len) {
        size_t at = ring->written % ring->capacity;
        struct span piece = span_take(&bytes, MIN(bytes.len, ring->capacity - at));
        memcpy(ring->bytes + at, piece.data, piece.len);
        ring->written += piece.len;
    }
}

uint64_t output_ring_start(const struct output_ring *ring)
{
    return ring->written - MIN(ring->written, ring->capacity);
}

struct span output_ring_piece(const struct output_ring *ring, uint64_t from, uint64_t to)
{
    if (from >= to)
        return (struct span){0};
    size_t at = from % ring->capacity;
    return (struct span){ring->bytes + at, MIN(to - from, ring->capacity - at)};
}

void output_ring_free(struct output_ring *ring)
{
    free(ring->bytes);
    *ring = (struct output_ring){0};
}
