#include "session/watcher.h"

#include <stdlib.h>
#include <string.h>

#include "session/charges.h"
#include "session/registry_state.h"

enum { WATCH_EVERY_MS = 250 };

struct session_watcher {
    struct session_registry *registry;
    pthread_t thread;
    int stop; /* A wakeup. */
};

/* How many of a tenant's sessions take a share of the CPU weight. */
struct tally {
    const char *tenant;
    size_t sessions;
};

/* The list ends with an empty one, which a tenant that is not in it gets. */
static struct tally *find_tally(struct tally *tallies, const char *tenant)
{
    while (tallies->tenant && strcmp(tallies->tenant, tenant) != 0)
        tallies++;
    return tallies;
}

/* A session that takes no share yet learns the one that it would have. */
static void divide_weight(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    AUTO_FREE struct tally *tallies = must_alloc((registry->count + 1) * sizeof *tallies);
    size_t tenants = 0;
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        if (!session->busy)
            session->weight.takes_share = session_takes_share(session);
        if (!session->weight.takes_share)
            continue;
        struct tally *tally = find_tally(tallies, session->key.tenant);
        tenants += !tally->tenant;
        *tally = (struct tally){.tenant = session->key.tenant, .sessions = tally->sessions + 1};
    }
    TAILQ_FOREACH (session, &registry->sessions, link) {
        if (session->busy || !session->box)
            continue;
        size_t sessions = find_tally(tallies, session->key.tenant)->sessions;
        session->weight.share = weight_share(sandbox_host_cpus(session->box), tenants + !sessions,
                                             sessions + !session->weight.takes_share);
    }
}

static struct session *acquire_working(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (!session->busy && session_needs_other_weight(session))
            break;
    if (session)
        session->busy = true;
    return session;
}

static void adjust_weights(struct session_registry *registry)
{
    /* Bounded, so that the engine's calls do not keep stopped sessions waiting. */
    enum { MOST_AT_ONCE = 16 };
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        struct session *session = acquire_working(registry);
        if (!session)
            return;
        bool ok = session_adjust_weight(session);
        HOLD(&registry->mutex);
        session->busy = false;
        if (!ok)
            return;
    }
}

static void *watcher_thread(void *argument)
{
    const struct session_watcher *watcher = argument;
    struct session_registry *registry = watcher->registry;
    while (!fd_wait_readable(watcher->stop, WATCH_EVERY_MS)) {
        session_charges_follow(registry);
        registry_end_each(registry, session_charges_check_excess, registry);
        divide_weight(registry);
        adjust_weights(registry);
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
