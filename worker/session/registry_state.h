/* The inside of the registry, for the files of this folder alone. */
#pragma once

#include "common/thread.h"
#include "session/registry.h"
#include "session/removal.h"

struct session_registry {
    const struct sandbox_host *host;
    struct pool *pool;
    struct db_pool *db;
    struct session_remover *remover;
    pthread_mutex_t mutex;
    pthread_cond_t unshared;
    TAILQ_HEAD(, session) sessions;
    size_t count;
    _Atomic uint32_t capacity;
    _Atomic bool stopped;
};

/* Needs the mutex held. */
struct session *registry_find(const struct session_registry *registry, struct session_key key);
/* NULL if it is not here, is still opening, or is ending. */
struct session *registry_add_sharer(struct session_registry *registry, struct session_key key);

/* Returns SESSION_OPEN for one that should go on. It is called with the mutex held. */
typedef enum session_state session_check(struct session *session, const void *context);
/* Ends those that fail the check, of the sessions that nobody uses. */
void registry_end_each(struct session_registry *registry, session_check *check,
                       const void *context);
