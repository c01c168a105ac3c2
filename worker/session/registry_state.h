/* The inside of the registry, for the files of this folder alone. */
#pragma once

#include "common/thread.h"
#include "session/registry.h"
#include "session/removal.h"

struct session_counts {
    _Atomic uint64_t checkpoints, checkpoints_skipped, wakes;
    _Atomic uint64_t asked_pauses, room_pauses, drain_pauses;
    _Atomic uint64_t paused; /* On all workers, as the database last said. */
};

struct session_registry {
    const struct sandbox_host *host;
    struct pool *pool;
    struct db_pool *db;
    struct blob_store *blobs; /* NULL if it takes no checkpoint unasked. */
    struct session_remover *remover;
    pthread_mutex_t mutex;
    pthread_cond_t unshared, saver_wanted;
    TAILQ_HEAD(, session) sessions;
    size_t count;
    _Atomic uint32_t capacity;
    _Atomic bool leaving, stopped;
    _Atomic bool has_uncharged_save;
    struct session_counts counts;
};

/* Needs the mutex held. */
struct session *registry_find(const struct session_registry *registry, struct session_key key);
/* NULL if it is not here, is still opening, or is ending. */
struct session *registry_add_sharer(struct session_registry *registry, struct session_key key);

/* For one that is acquired: returns once nobody shares it. Nobody can until it is released. */
void registry_stop_sharing(struct session_registry *registry, struct session *session);
/* Releases one that no step has used. */
void registry_put_back(struct session_registry *registry, struct session *session);

/* Returns SESSION_OPEN for one that should go on. It is called with the mutex held. */
typedef enum session_state session_check(struct session *session, const void *context);
/* Ends those that fail the check, of the sessions that nobody uses. */
void registry_end_each(struct session_registry *registry, session_check *check,
                       const void *context);
