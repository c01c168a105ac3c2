/* Keeps compilers' outputs in memory, and lets jobs with the same key wait for one compile. When it
 * is full, the tenant that holds most loses its least recently used. Safe from any thread. */
#pragma once

#include <sys/queue.h>

#include "pipeline/compile_output.h"

struct compile_cache;

/* Start with the first five members set. */
struct compile_request {
    struct compile_key key;
    const char *tenant;
    uint32_t timeout_ms; /* The compiler's. */
    int64_t deadline_ms; /* Past it, the request waits for no other job's compile. */
    int cancel_fd;       /* Nor once this is readable. */

    TAILQ_ENTRY(compile_request) link; /* Among those that wait, or those that are waited for. */
    bool is_awaited;
    unsigned compiles_awaited;
};

struct compile_cache_stats {
    uint64_t hits, misses;
    size_t bytes, waiting;
};

struct compile_cache *compile_cache_create(size_t max_bytes);
/* Every request must have ended. Accepts NULL. */
void compile_cache_free(struct compile_cache *cache);
/* A larger output is not kept. */
size_t compile_cache_max_output(const struct compile_cache *cache);

/* Returns an output that serves the request, which lasts until compile_cache_release. After NULL,
 * the caller compiles, and must call compile_cache_end_miss whatever happens. */
const struct compile_output *compile_cache_get(struct compile_cache *cache,
                                               struct compile_request *request);
void compile_cache_release(struct compile_cache *cache, const struct compile_output *output);
/* `output` is NULL if there is nothing to keep. It is left empty if it is kept. */
void compile_cache_end_miss(struct compile_cache *cache, struct compile_request *request,
                            struct compile_output *output);

struct compile_cache_stats compile_cache_stats(struct compile_cache *cache);
