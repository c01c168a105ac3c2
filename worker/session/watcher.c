#include "session/watcher.h"

#include <stdlib.h>

#include "session/charges.h"
#include "session/registry_state.h"

enum { WATCH_EVERY_MS = 250 };

struct session_watcher {
    struct session_registry *registry;
    pthread_t thread;
    int stop; /* A wakeup. */
};

static struct session *acquire_working(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (!session->busy && session_needs_low_weight(session))
            break;
    if (session)
        session->busy = true;
    return session;
}

static void lower_weights(struct session_registry *registry)
{
    /* Bounded, so that the engine's calls do not keep stopped sessions waiting. */
    enum { MOST_AT_ONCE = 16 };
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        struct session *session = acquire_working(registry);
        if (!session)
            return;
        session_lower_weight(session);
        HOLD(&registry->mutex);
        session->busy = false;
    }
}

static void *watcher_thread(void *argument)
{
    const struct session_watcher *watcher = argument;
    struct session_registry *registry = watcher->registry;
    while (!fd_wait_readable(watcher->stop, WATCH_EVERY_MS)) {
        session_charges_follow(registry);
        registry_end_each(registry, session_charges_check_excess, registry);
        lower_weights(registry);
    }
    return NULL;
}

struct session_watcher *session_watcher_start(struct session_registry *registry)
{
    struct session_watcher *watcher = must_alloc(sizeof *watcher);
    *watcher = (struct session_watcher){.registry = registry, .stop = wakeup_create()};
    watcher->thread = thread_start("sessions", watcher_thread, watcher);
    return watcher;
}

void session_watcher_stop(struct session_watcher *watcher)
{
    if (!watcher)
        return;
    wakeup_signal(watcher->stop);
    pthread_join(watcher->thread, NULL);
    fd_release(&watcher->stop);
    free(watcher);
}
