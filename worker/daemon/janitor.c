#include "daemon/janitor.h"

#include <malloc.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "config/toolchain_reports.h"
#include "db/audit_write.h"
#include "db/presence.h"
#include "db/toolchains.h"
#include "docker/volume.h"
#include "pipeline/plan.h"
#include "sandbox/live_names.h"
#include "sandbox/sandbox.h"
#include "sandbox/toolchain.h"
#include "session/host_audit.h"
#include "session/ownership.h"

enum { TICK_MS = 1000, TICKS_PER_SWEEP = 5, TICKS_PER_REPORT = 10, TICKS_PER_PREPARE = 30 };
enum { TICKS_AFTER_OUTAGE = 10, TICKS_PER_MINUTE = 60, COLLECT_MS = 500 };

/* False if the database cannot say. */
static bool owner_is_gone(const struct janitor *janitor, const char *container, const char *owner)
{
    struct error err = {0};
    bool gone = false;
    if (starts_with(container, SESSION_CONTAINER_PREFIX))
        return session_host_is_gone(janitor->db, owner, &gone, &err) && gone;
    return presence_is_gone(janitor->db, owner, &gone, &err) && gone;
}

static bool is_leftover(const struct janitor *janitor, const char *container, const char *owner)
{
    if (strcmp(owner, NOT_A_WORKER) == 0)
        return false;
    if (strcmp(owner, janitor->worker->name) != 0)
        return owner_is_gone(janitor, container, owner);
    /* One of this worker's own, which it could not remove while the engine was away. */
    return !live_names_have(container) &&
           !guest_volumes_is_filling(janitor->services->host.volumes);
}

/* A database that was restored beside its original has the same deployment id, but does not show
 * the locks of the original's workers. */
static bool is_of_another_database(const struct janitor *janitor, struct owner owner)
{
    return *owner.database && strcmp(owner.database, janitor->services->host.owner.database) != 0;
}

static void sweep_container(void *context, const struct listed_container *container)
{
    const struct janitor *janitor = context;
    struct owner owner = container->owner;
    struct error err = {0};
    if (worker_is_stopping(janitor->worker) || is_of_another_database(janitor, owner) ||
        !is_leftover(janitor, container->name, owner.worker))
        return;
    /* By id, since a living worker may have taken the name of a volume's lock meanwhile. */
    if (docker_remove(janitor->services->host.docker, container->id, &err))
        log_debug("removed %s, left by %s", container->name, owner.worker);
    else
        log_warn("cannot remove %s, left by %s: %s", container->name, owner.worker, err.message);
}

static void sweep_volume(void *context, const struct volume *volume)
{
    const struct janitor *janitor = context;
    const struct services *services = janitor->services;
    struct error err = {0};
    bool is_stale = false;
    if (strcmp(volume->kind, SESSION_VOLUME) != 0)
        return;
    char container[CONTAINER_NAME_SIZE];
    text_format(container, sizeof container, "%.*s", (int)strcspn(volume->name, "."), volume->name);
    if (strcmp(volume->worker, janitor->worker->name) == 0)
        is_stale = !live_names_have(container);
    else if (!presence_is_gone(janitor->db, volume->worker, &is_stale, &err))
        return;
    if (is_stale && !docker_remove_volume(services->host.docker, volume->name, &err))
        log_debug("cannot remove %s yet: %s", volume->name, err.message);
}

static void sweep_volumes(struct janitor *janitor)
{
    const struct sandbox_host *host = &janitor->services->host;
    struct error err = {0};
    if (!docker_list_volumes(host->docker, host->owner.deployment, sweep_volume, janitor, &err) ||
        !cache_entries_prune(host, false, &(struct prune_totals){0}, &err))
        log_debug("cannot clean up volumes now: %s", err.message);
}

/* A worker that cannot see its own lock cannot trust what it sees of the others'. */
static bool sees_own_lock(const struct janitor *janitor)
{
    struct error err = {0};
    bool alive = false;
    if (presence_is_alive(janitor->db, janitor->worker->name, &alive, &err) && !alive)
        log_warn("the database does not show this worker's lock, so others may take it for dead. "
                 "If this repeats, see that no pooler in transaction mode is in between");
    return alive;
}

/* Removes what dead workers left in the database and the engine. */
static void sweep(struct janitor *janitor)
{
    struct error err = {0};
    if (!sees_own_lock(janitor))
        return;
    if (!presence_remove_dead(janitor->db, janitor->worker->name, &err) ||
        !session_registry_reconcile(janitor->services->sessions, &err) ||
        !spares_drop_erased(janitor->services->spares, janitor->db, &err) ||
        !docker_list(janitor->services->host.docker, janitor->services->host.owner.deployment,
                     sweep_container, janitor, &err))
        log_debug("cannot clean up now: %s", err.message);
    sweep_volumes(janitor);
}

/* Returns the ticks until the next time. A store that is away is slow to say so. */
static uint64_t collect_blobs(const struct janitor *janitor)
{
    struct error err = {0};
    int64_t deadline_ms = clock_ms() + COLLECT_MS;
    if (blob_store_collect(janitor->services->blobs, deadline_ms, &err))
        return clock_left_ms(deadline_ms) ? TICKS_PER_SWEEP : 1;
    log_warn("cannot delete the blobs that nothing keeps: %s", err.message);
    return TICKS_PER_MINUTE;
}

/* No job starts during an outage of the audit, so no slot would notice its end. */
static void probe_audit(const struct janitor *janitor)
{
    struct error err = {0};
    if (audit_probe(janitor->db, &err))
        inbox_set_outage(janitor->worker->inbox, OUTAGE_AUDIT, NULL);
}

/* Starts or ends an outage of the engine. Returns whether the engine answers. */
static bool probe_engine(const struct janitor *janitor)
{
    struct error err = {0};
    bool reachable = docker_ping(janitor->services->host.docker, &err);
    inbox_set_outage(janitor->worker->inbox, OUTAGE_ENGINE, reachable ? NULL : &err);
    return reachable;
}

static void report_toolchains(const struct janitor *janitor)
{
    const struct services *services = janitor->services;
    AUTO_BUF struct buf report = {.max = MAX_TOOLCHAIN_REPORTS_BYTES};
    struct error err = {0};
    if (!toolchain_report_all(services->host.docker, services->config, &report, &err) ||
        !toolchains_store(janitor->db, janitor->worker->name, buf_text(&report), &err))
        log_debug("cannot report the languages now: %s", err.message);
}

static void maintain_sandboxes(struct janitor *janitor, uint64_t tick, bool may_sweep)
{
    const struct services *services = janitor->services;
    pool_retire_idle(services->pool);
    session_registry_expire(services->sessions);
    session_hosts_audit_idle(services->sessions);
    if (tick % TICKS_PER_PREPARE == 0)
        plan_warm_languages(services, tick == 0);
    if (tick % TICKS_PER_REPORT == 0 && may_sweep)
        report_toolchains(janitor);
    if (tick % TICKS_PER_SWEEP == 0) {
        images_refresh(services->images);
        plan_warm_sessions(services);
        if (may_sweep)
            sweep(janitor);
        malloc_trim(0);
    }
}

void *janitor_thread(void *argument)
{
    struct janitor *janitor = argument;
    uint64_t tick = 0;
    uint64_t sweep_from_tick = 0;
    uint64_t collect_from_tick = 0;
    do {
        struct inbox_stats stats = inbox_stats(janitor->worker->inbox);
        if (stats.outages[OUTAGE_AUDIT])
            probe_audit(janitor);
        /* After an outage, other workers look dead until they have taken their locks again. */
        if (stats.outages[OUTAGE_DATABASE])
            sweep_from_tick = tick + TICKS_AFTER_OUTAGE;
        if (probe_engine(janitor))
            maintain_sandboxes(janitor, tick, tick >= sweep_from_tick);
        if (!stats.outages[OUTAGE_DATABASE] && !stats.outages[OUTAGE_AUDIT]) {
            audit_upkeep_tick(&janitor->worker->audit, janitor->worker->config, janitor->db);
            if (tick >= collect_from_tick)
                collect_from_tick = tick + collect_blobs(janitor);
        }
        if (tick % TICKS_PER_MINUTE == 0)
            blob_cache_expire(janitor->services->blob_cache);
        tick++;
    } while (!worker_sleep(janitor->worker, TICK_MS));
    return NULL;
}
