#include "daemon/janitor.h"

#include <malloc.h>
#include <string.h>

#include "common/log.h"
#include "daemon/worker.h"
#include "db/presence.h"
#include "docker/volume.h"
#include "sandbox/sandbox.h"

enum { TICK_MS = 1000, TICKS_PER_SWEEP = 5, TICKS_PER_PREPARE = 30, TICKS_PER_EXPIRY = 60 };
enum { TICKS_OF_GRACE = 10 };

static bool is_leftover(struct worker *worker, const char *container, const char *owner)
{
    struct error err = {0};
    bool gone = false;
    if (strcmp(owner, NOT_A_WORKER) == 0)
        return false;
    bool of_session = strstr(container, SESSION_CONTAINER_PREFIX) == container;
    if (strcmp(owner, worker->name) != 0)
        return (of_session ? session_owners_host_is_gone : presence_is_gone)(worker->pipeline.db,
                                                                             owner, &gone, &err) &&
               gone;
    /* One of this worker's own, which it could not remove while the engine was away. */
    return !live_containers_has(container) &&
           !guest_volumes_is_filling(worker->pipeline.services.host.volumes);
}

/* A database that was restored beside its original has the same deployment id, but does not show
 * the locks of the original's workers. */
static bool is_of_another_copy(const struct worker *worker, struct owner owner)
{
    return *owner.database && strcmp(owner.database, worker->database) != 0;
}

static void sweep_container(void *context, const struct listed_container *container)
{
    struct worker *worker = context;
    struct owner owner = container->owner;
    struct error err = {0};
    if (worker_is_stopping(worker) || is_of_another_copy(worker, owner) ||
        !is_leftover(worker, container->name, owner.worker))
        return;
    /* By id, since a living worker may have taken the name of a volume's lock meanwhile. */
    if (docker_remove(worker->pipeline.services.host.docker, container->id, &err))
        log_debug("removed %s, left by %s", container->name, owner.worker);
    else
        log_warn("cannot remove %s, left by %s: %s", container->name, owner.worker, err.message);
}

static void sweep_volume(void *context, const struct volume *volume)
{
    struct worker *worker = context;
    const struct services *services = &worker->pipeline.services;
    struct error err = {0};
    bool left = false;
    if (strcmp(volume->kind, SESSION_VOLUME) != 0)
        return;
    if (strcmp(volume->worker, worker->name) == 0)
        left = !sessions_use_volume(services->sessions, volume->name);
    else if (!presence_is_gone(worker->pipeline.db, volume->worker, &left, &err))
        return;
    if (left && !docker_remove_volume(services->host.docker, volume->name, &err))
        log_debug("cannot remove %s yet: %s", volume->name, err.message);
}

static void sweep_volumes(struct worker *worker)
{
    const struct sandbox_host *host = &worker->pipeline.services.host;
    struct error err = {0};
    if (!docker_list_volumes(host->docker, worker->deployment, sweep_volume, worker, &err) ||
        !cache_entries_prune(host, false, &(struct pruning){0}, &err))
        log_debug("cannot clear volumes up now: %s", err.message);
}

/* A worker that cannot see its own lock cannot trust what it sees of the others'. */
static bool sees_own_lock(struct worker *worker)
{
    struct error err = {0};
    bool alive = false;
    if (presence_is_alive(worker->pipeline.db, worker->name, &alive, &err) && !alive)
        log_warn("the database does not show this worker's lock, so others may take it for dead. "
                 "If this repeats, see that no pooler in transaction mode is in between");
    return alive;
}

static void sweep(struct worker *worker)
{
    struct error err = {0};
    if (!sees_own_lock(worker))
        return;
    if (!presence_clear_up(worker->pipeline.db, worker->name, &err) ||
        !sessions_reconcile(worker->pipeline.services.sessions, &err) ||
        !docker_list(worker->pipeline.services.host.docker, worker->deployment, sweep_container,
                     worker, &err))
        log_debug("cannot clear up now: %s", err.message);
    sweep_volumes(worker);
}

/* Returns whether there is more to delete. */
static bool expire_runs(struct worker *worker)
{
    uint32_t days = worker->config->audit.retention_days;
    struct error err = {0};
    bool more = false;
    if (days && !presence_expire_runs(worker->pipeline.db, days, &more, &err))
        log_warn("cannot apply audit.retention_days: %s", err.message);
    return more;
}

/* Returns whether the database is there. */
static bool tend_audit(struct worker *worker)
{
    struct inbox_stats stats = inbox_stats(worker->inbox);
    struct error err = {0};
    if (stats.outages[OUTAGE_AUDIT] && presence_probe_audit(worker->pipeline.db, &err))
        inbox_set_outage(worker->inbox, OUTAGE_AUDIT, NULL);
    return !stats.outages[OUTAGE_DATABASE];
}

static void tend_engine(struct worker *worker, uint64_t tick, bool may_sweep)
{
    const struct services *services = &worker->pipeline.services;
    struct error err = {0};
    bool reachable = docker_ping(services->host.docker, &err);
    inbox_set_outage(worker->inbox, OUTAGE_ENGINE, reachable ? NULL : &err);
    if (!reachable)
        return;
    pool_tidy(services->pool);
    sessions_expire(services->sessions);
    if (tick % TICKS_PER_PREPARE == 0)
        services_prepare(services, tick == 0);
    if (tick % TICKS_PER_SWEEP == 0) {
        images_refresh(services->images);
        if (may_sweep)
            sweep(worker);
        malloc_trim(0);
    }
}

void *janitor_thread(void *argument)
{
    struct worker *worker = argument;
    bool expiring = false;
    uint64_t tick = 0;
    uint64_t sweep_from = 0;
    do {
        /* After an outage, other workers look dead until they have taken their locks again. */
        if (!tend_audit(worker))
            sweep_from = tick + TICKS_OF_GRACE;
        tend_engine(worker, tick, tick >= sweep_from);
        if (expiring || tick % TICKS_PER_EXPIRY == 0)
            expiring = expire_runs(worker);
        tick++;
    } while (!worker_pause(worker, TICK_MS));
    return NULL;
}
