#include "session/checkpoint_draft.h"

#include <inttypes.h>

#include "blob/checkpoint_chunks.h"
#include "common/clock.h"
#include "common/thread.h"

/* A restore needs all of it in the cache. */
uint64_t checkpoint_max_bytes(const struct config *config)
{
    return (uint64_t)MIN(config->sessions.checkpoint_mb, config->blobs.cache_mb) * MIB;
}

bool checkpoint_refuse_too_large(const struct config *config, struct error *err)
{
    err->code = ERR_TOO_LARGE;
    return error_append(err,
                        ", and a checkpoint may have %" PRIu64 " MiB; delete files or variables, "
                        "or have the operator raise %s",
                        checkpoint_max_bytes(config) / MIB,
                        config->blobs.cache_mb < config->sessions.checkpoint_mb
                            ? "blobs.cache_mb"
                            : "sessions.checkpoint_mb");
}

bool draft_check(const struct checkpoint_draft *draft, struct error *err)
{
    const struct checkpoint_request *request = draft->request;
    if (request->yields && draft->session->changes != draft->changes)
        return error_set(err, ERR_CONFLICT, "a step has overtaken it");
    if (fd_wait_readable(request->cancel_fd, 0))
        return error_set(err, ERR_CONFLICT, "it was cancelled");
    if (clock_left_ms(request->deadline_ms) == 0)
        return error_set(err, ERR_TOO_LARGE, "it took too long; delete files or variables");
    return true;
}

static bool check_room(const struct checkpoint_draft *draft, uint64_t bytes, struct error *err)
{
    const struct config *config = draft->request->config;
    if (draft->chunks.len == MAX_CHUNKS * sizeof(struct manifest_chunk))
        return error_set(err, ERR_TOO_LARGE,
                         "its files need more than %d chunks; delete some, sparse ones first",
                         MAX_CHUNKS);
    if (draft->size + bytes > checkpoint_max_bytes(config)) {
        error_format(err, ERR_TOO_LARGE, "its files and variables are too large");
        return checkpoint_refuse_too_large(config, err);
    }
    if (draft->size + bytes > draft->quota_room)
        return error_set(err, ERR_OVER_QUOTA,
                         "it takes more than the %.1f MiB that are left of the tenant's quota",
                         (double)draft->quota_room / MIB);
    return true;
}

static void add(struct checkpoint_draft *draft, struct digest stamp, struct manifest_chunk chunk)
{
    struct known_chunk keys[] = {{.key = chunk.digest, .chunk = chunk},
                                 {.key = stamp, .chunk = chunk}};
    draft->chunks.max = MAX_CHUNKS * sizeof chunk;
    draft->learned.max = MAX_CHUNKS * sizeof keys;
    buf_add(&draft->chunks, &chunk, sizeof chunk);
    buf_add(&draft->learned, keys, digest_is_zero(stamp) ? sizeof *keys : sizeof keys);
    draft->size += chunk.size;
}

bool draft_add_known(struct checkpoint_draft *draft, struct digest stamp, struct digest digest,
                     struct error *err)
{
    const struct manifest_chunk *chunk =
        history_find(&draft->session->history, digest_is_zero(digest) ? stamp : digest);
    if (!chunk)
        return error_set(err, ERR_SYSTEM, "the container named a chunk that it never sent");
    if (!check_room(draft, chunk->size, err))
        return false;
    add(draft, stamp, *chunk);
    return true;
}

bool draft_add_bytes(struct checkpoint_draft *draft, struct digest stamp, struct digest digest,
                     struct span bytes, struct error *err)
{
    struct checkpoint_history *history = &draft->session->history;
    if (history_find(history, digest))
        return draft_add_known(draft, stamp, digest, err);
    if (!check_room(draft, bytes.len, err))
        return false;
    struct manifest_chunk chunk = {.digest = digest, .size = bytes.len};
    char name[SHA256_HEX_SIZE];
    sha256_sum(bytes, chunk.hash);
    sha256_to_hex(chunk.hash, name);
    /* First, since a failure may have stored it all the same. One that finds no room expires. */
    history->uploads.max = (size_t)MAX_KNOWN_KEYS * SHA256_SIZE;
    buf_add(&history->uploads, chunk.hash, sizeof chunk.hash);
    history->uploaded_bytes += bytes.len;
    if (!checkpoint_chunk_put(draft->request->blobs, draft->row, name, bytes, err))
        return false;
    add(draft, stamp, chunk);
    return true;
}

struct draft_mark draft_mark(const struct checkpoint_draft *draft)
{
    return (struct draft_mark){
        .chunks = draft->chunks.len, .learned = draft->learned.len, .size = draft->size};
}

void draft_rewind(struct checkpoint_draft *draft, struct draft_mark mark)
{
    history_learn(&draft->session->history, buf_span(&draft->learned));
    buf_truncate(&draft->chunks, mark.chunks);
    buf_truncate(&draft->learned, mark.learned);
    draft->size = mark.size;
}

void draft_free(struct checkpoint_draft *draft)
{
    buf_free(&draft->chunks);
    buf_free(&draft->learned);
    held_secrets_free(&draft->secrets);
}
