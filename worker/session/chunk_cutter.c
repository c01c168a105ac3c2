#include "session/chunk_cutter.h"

#include "guest/archive.h"

#define LEAST_BYTES (128 * KIB)
/* So a chunk has, on average, 128 KiB more than the least. */
enum { CUT_BITS = 17 };

/* Each byte is shifted out of the rolling sum after 64 more. */
static uint64_t roll(uint64_t rolling, uint8_t byte)
{
    uint64_t spread = (byte + UINT64_C(1)) * 0x9e3779b97f4a7c15;
    return (rolling << 1) + (spread ^ spread >> 29);
}

bool chunk_cutter_take(struct chunk_cutter *cutter, struct span *bytes)
{
    struct buf *chunk = &cutter->chunk;
    chunk->max = MAX_CHUNK_BYTES;
    size_t most = MIN(bytes->len, MAX_CHUNK_BYTES - chunk->len);
    size_t len = MIN(most, LEAST_BYTES - MIN(chunk->len, LEAST_BYTES));
    uint64_t rolling = chunk->len < LEAST_BYTES ? UINT64_MAX : cutter->rolling;
    bool is_cut = false;
    while (len < most && !is_cut) {
        rolling = roll(rolling, (uint8_t)bytes->data[len++]);
        is_cut = rolling >> (64 - CUT_BITS) == 0;
    }
    cutter->rolling = rolling;
    buf_add_span(chunk, span_take(bytes, len));
    return is_cut || chunk->len == MAX_CHUNK_BYTES;
}
