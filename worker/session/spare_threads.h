/* Runs the threads that start, watch and remove spares. Only spares.c uses it. Every function needs
 * the mutex held, unless it says not. */
#pragma once

#include "common/thread.h"
#include "session/spare_state.h"

enum spare_use { USED_READY, USED_RESIZED, USED_AWAITED, USED_NONE, SPARE_USES };

struct spares {
    const struct sandbox_host *host;
    struct pool *pool;
    struct package_cache *cache;
    pthread_mutex_t mutex;
    pthread_cond_t changed; /* A start or a removal has ended. */
    bool enabled;
    pthread_t refill_thread;
    int wakeup; /* For that thread, or -1 if there is none. */
    struct spare_state state;
    _Atomic uint64_t opens[SPARE_USES];
};

/* Has it removed, once its start has ended. */
void spare_drop(struct spare *spare);
/* Frees one whose start has ended, and returns its session. */
struct session *spare_unwrap(struct spare *spare);
/* Drops its spares, and frees it. */
void spare_forget_kind(struct spares *spares, struct spare_kind *kind);
/* Gives it the CPU weight of any session, if its container exists yet. Not with the mutex. */
MUST_CHECK bool spare_raise_weight(const struct spare *spare, struct error *err);

/* Starts and drops spares, until `enabled` is false. Takes the mutex itself. */
void *spare_refill_thread(void *argument);
