#include "session/manifest.h"

#include <string.h>

#define MAGIC "SQCP"

struct manifest_head {
    char magic[4];
    uint32_t version, count, variable_count;
};

_Static_assert(sizeof(struct manifest_head) == 16 && sizeof(struct manifest_chunk) == 56,
               "a manifest is stored as it lies in memory");

void manifest_encode(const struct manifest *manifest, struct buf *out)
{
    struct manifest_head head = {.version = MANIFEST_VERSION,
                                 .count = (uint32_t)manifest->count,
                                 .variable_count = (uint32_t)manifest->variable_count};
    memcpy(head.magic, MAGIC, sizeof head.magic);
    struct span list = {(const char *)manifest->chunks, manifest->count * sizeof *manifest->chunks};
    uint8_t sum[SHA256_SIZE];
    out->max = sizeof head + list.len + sizeof sum;
    buf_add(out, &head, sizeof head);
    buf_add_span(out, list);
    sha256_sum(buf_span(out), sum);
    buf_add(out, sum, sizeof sum);
}

static bool check_whole(struct span bytes, struct manifest_head *head, struct error *err)
{
    uint8_t sum[SHA256_SIZE];
    if (bytes.len < sizeof *head + sizeof sum)
        return error_set(err, ERR_INVALID, "its manifest is cut short");
    memcpy(head, bytes.data, sizeof *head);
    sha256_sum(span_take(&bytes, bytes.len - sizeof sum), sum);
    if (memcmp(head->magic, MAGIC, sizeof head->magic) != 0 ||
        memcmp(bytes.data, sum, sizeof sum) != 0)
        return error_set(err, ERR_INVALID, "its manifest has been cut or altered");
    if (head->version != MANIFEST_VERSION)
        return error_set(err, ERR_CONFLICT, "it has format %u, and this worker reads format %d",
                         head->version, MANIFEST_VERSION);
    return true;
}

bool manifest_decode(struct span bytes, struct manifest *manifest, struct arena *arena,
                     struct error *err)
{
    struct manifest_head head;
    if (!check_whole(bytes, &head, err))
        return false;
    size_t list_bytes = bytes.len - sizeof head - SHA256_SIZE;
    if (head.count > MAX_CHUNKS || head.variable_count > head.count ||
        list_bytes != head.count * sizeof(struct manifest_chunk))
        return error_set(err, ERR_INVALID, "its manifest miscounts its chunks");
    struct manifest_chunk *chunks = arena_alloc(arena, list_bytes);
    memcpy(chunks, bytes.data + sizeof head, list_bytes);
    for (size_t i = 0; i < head.count; i++)
        if (chunks[i].size == 0 || chunks[i].size > MAX_CHUNK_BYTES)
            return error_set(err, ERR_INVALID, "its manifest has a chunk of an impossible size");
    *manifest = (struct manifest){
        .chunks = chunks, .count = head.count, .variable_count = head.variable_count};
    return true;
}
