/* A session's CPU weight. A turn holds a slot, and has the normal weight. What runs between turns
 * holds none, so it has the lowest. While a step or a reader waits for it, it has a share: all such
 * sessions together weigh no more than one job for each CPU, and each tenant has an equal part. */
#pragma once

#include <pthread.h>

#include "docker/container.h"

struct session;

struct session_weight {
    pthread_mutex_t mutex;
    _Atomic uint32_t now;
    _Atomic uint32_t share; /* What it has while it is waited for. */
    _Atomic int64_t lent_until_ms, favoured_until_ms;
    bool takes_share; /* As the watcher last found. It cannot look while a step has the session. */
};

#define SESSION_WEIGHT_AT_FIRST                                                                    \
    {                                                                                              \
        .mutex = PTHREAD_MUTEX_INITIALIZER, .now = CPU_WEIGHT_NORMAL, .share = CPU_WEIGHT_NORMAL   \
    }

/* For a turn, and for its removal. */
void session_restore_weight(struct session *session);
/* For a side step: gives it its share for some seconds, if it has the lowest weight. */
void session_lend_weight(struct session *session);
/* The same until that time, before which it also gets more memory at once, should it need any. */
void session_favour_processes(struct session *session, int64_t until_ms);
bool session_is_favoured(const struct session *session);

/* The rest are for the watcher, and for a session that no step has acquired. */

/* Whether it has used CPU time since its last turn, and is waited for. */
bool session_takes_share(const struct session *session);
/* For one of `sessions` that a tenant has, among those of so many `tenants`. */
uint32_t weight_share(uint32_t cpus, size_t tenants, size_t sessions);
bool session_needs_other_weight(const struct session *session);
/* It calls the engine, and returns whether that has worked. */
bool session_adjust_weight(struct session *session);
