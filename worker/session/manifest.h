/* A checkpoint's manifest lists its chunks in order: those of its variables, then those of its
 * files. It has a head, the list, and a SHA-256 of both. Its numbers are little-endian. */
#pragma once

#include "common/arena.h"
#include "common/crypto.h"
#include "guest/archive.h"

/* Of the whole checkpoint: the manifest, the description and the archive's records. */
enum { MANIFEST_VERSION = 1 };

struct manifest_chunk {
    uint8_t hash[SHA256_SIZE];
    struct digest digest; /* The key by which a later checkpoint finds it. */
    uint64_t size;
};

struct manifest {
    const struct manifest_chunk *chunks;
    size_t count, variable_count;
};

void manifest_encode(const struct manifest *manifest, struct buf *out);
/* The list lies in the arena. ERR_INVALID if it is damaged, and ERR_CONFLICT if a later sandq wrote
 * it. */
MUST_CHECK bool manifest_decode(struct span bytes, struct manifest *manifest, struct arena *arena,
                                struct error *err);
