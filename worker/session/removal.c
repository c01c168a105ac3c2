#include "session/removal.h"

#include <stdlib.h>

#include "common/thread.h"

enum { MAX_BACKGROUND_REMOVALS = 16 };

struct session_remover {
    const struct sandbox_host *host;
    struct pool *pool;
    pthread_mutex_t mutex;
    pthread_cond_t removed;
    size_t in_background;
};

struct removal {
    struct session_remover *remover;
    struct session *session;
};

struct session_remover *session_remover_create(const struct sandbox_host *host, struct pool *pool)
{
    struct session_remover *remover = must_alloc(sizeof *remover);
    *remover = (struct session_remover){.host = host,
                                        .pool = pool,
                                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                                        .removed = PTHREAD_COND_INITIALIZER};
    return remover;
}

static void await_removals(struct session_remover *remover)
{
    HOLD(&remover->mutex);
    while (remover->in_background)
        pthread_cond_wait(&remover->removed, &remover->mutex);
}

void session_remover_free(struct session_remover *remover)
{
    await_removals(remover);
    free(remover);
}

void session_remove(struct session_remover *remover, struct session *session)
{
    /* Its memory is free only once its container has gone. */
    struct memory_charge charge = session->charge;
    session_destroy(session, remover->host);
    pool_lower_charge(remover->pool, &charge, 0);
}

static void *removal_thread(void *argument)
{
    AUTO_FREE struct removal *removal = argument;
    struct session_remover *remover = removal->remover;
    session_remove(remover, removal->session);
    HOLD(&remover->mutex);
    remover->in_background--;
    pthread_cond_broadcast(&remover->removed);
    return NULL;
}

static bool start_removal(struct session_remover *remover, struct session *session)
{
    HOLD(&remover->mutex);
    if (remover->in_background == MAX_BACKGROUND_REMOVALS)
        return false;
    remover->in_background++;
    struct removal *removal = must_alloc(sizeof *removal);
    *removal = (struct removal){.remover = remover, .session = session};
    pthread_detach(thread_start("retire", removal_thread, removal));
    return true;
}

void session_remove_soon(struct session_remover *remover, struct session *session)
{
    const struct sandbox_spec *spec = &session->spec;
    bool reaches_out = spec->volume_count || spec->network || spec->proxied || spec->gpus;
    if ((reaches_out && !session->is_waking) || !start_removal(remover, session))
        session_remove(remover, session);
}
