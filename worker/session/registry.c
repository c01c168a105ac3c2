#include "session/registry.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "db/audit_write.h"
#include "session/charges.h"
#include "session/hosts.h"
#include "session/registry_state.h"

struct session_registry *session_registry_create(const struct sandbox_host *host, struct pool *pool,
                                                 struct db_pool *db, struct blob_store *blobs)
{
    struct session_registry *registry = must_alloc(sizeof *registry);
    *registry = (struct session_registry){
        .host = host,
        .pool = pool,
        .db = db,
        .blobs = blobs,
        .remover = session_remover_create(host, pool),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .unshared = PTHREAD_COND_INITIALIZER,
        .saver_wanted = PTHREAD_COND_INITIALIZER,
        .capacity = host->config->sessions.max_sessions,
    };
    TAILQ_INIT(&registry->sessions);
    return registry;
}

struct session *registry_find(const struct session_registry *registry, struct session_key key)
{
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (strcmp(session->key.name, key.name) == 0 &&
            strcmp(session->key.tenant, key.tenant) == 0)
            break;
    return session;
}

struct session *session_registry_acquire(struct session_registry *registry, struct session_key key,
                                         bool *busy)
{
    HOLD(&registry->mutex);
    struct session *session = registry_find(registry, key);
    *busy = session && session->busy;
    if (!session || *busy)
        return NULL;
    session->busy = true;
    session->acquired_ms = clock_ms();
    return session;
}

static void let_go(struct session_registry *registry, struct session *session)
{
    session_charges_settle(registry, session);
    session->busy = false;
    session->is_ending = false;
    if (registry->leaving)
        pthread_cond_broadcast(&registry->saver_wanted);
}

void registry_put_back(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    let_go(registry, session);
}

void session_registry_release(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    let_go(registry, session);
    session->used_ms = clock_ms();
    /* It is quiet only from the end of the step that changed it. */
    if (session->changed_ms >= session->acquired_ms)
        session->changed_ms = session->used_ms;
}

void session_registry_complete(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    int64_t now_ms = clock_ms();
    if (session->is_waking) {
        session->stored_changes = session->changes;
        session->saves = save_history_after(session->changes, now_ms, now_ms, true, true);
        registry->counts.wakes++;
    } else {
        session_note_change(session);
    }
    session->stays_until_ms = now_ms + SESSION_LEAST_STAY_MS;
    session->is_waking = false;
    session->complete = true;
}

struct session *registry_add_sharer(struct session_registry *registry, struct session_key key)
{
    HOLD(&registry->mutex);
    struct session *session = registry_find(registry, key);
    if (!session || !session->complete || session->is_ending)
        return NULL;
    session->sharers++;
    return session;
}

void session_registry_downgrade(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    session->sharers++;
    session->busy = false;
}

void session_registry_unshare(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    session->sharers--;
    session->used_ms = clock_ms();
    pthread_cond_broadcast(&registry->unshared);
}

void registry_stop_sharing(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    session->is_ending = true;
    wakeup_signal(session->ending);
    while (session->sharers)
        pthread_cond_wait(&registry->unshared, &registry->mutex);
}

size_t session_registry_count(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    return registry->count;
}

static void put_checkpoint_metrics(const struct session_counts *counts, struct buf *out)
{
    static const char pauses[] = "sandq_session_pauses_total";
    metrics_put_gauge(out, "sandq_sessions_paused", "Sessions that are paused, of all workers.",
                      counts->paused);
    metrics_describe(out, pauses, "counter", "Sessions that the worker has paused.");
    metrics_put(out, pauses, "reason=\"request\"", (double)counts->asked_pauses);
    metrics_put(out, pauses, "reason=\"room\"", (double)counts->room_pauses);
    metrics_put(out, pauses, "reason=\"drain\"", (double)counts->drain_pauses);
    metrics_put_counter(out, "sandq_session_wakes_total", "Sessions that the worker has woken.",
                        counts->wakes);
    metrics_put_counter(out, "sandq_checkpoints_total", "Automatic checkpoints that were taken.",
                        counts->checkpoints);
    metrics_put_counter(out, "sandq_checkpoints_skipped_total",
                        "Automatic checkpoints that could not be taken.",
                        counts->checkpoints_skipped);
}

void session_registry_put_metrics(struct session_registry *registry, struct buf *out)
{
    HOLD(&registry->mutex);
    size_t stopped = 0;
    const struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (!session->busy && session->usage.stopped)
            stopped++;
    metrics_put_gauge(out, "sandq_sessions", "Sessions that the worker holds.", registry->count);
    metrics_put_gauge(out, "sandq_sessions_stopped",
                      "Sessions whose background processes wait for memory.", stopped);
    put_checkpoint_metrics(&registry->counts, out);
}

bool session_registry_is_full(struct session_registry *registry)
{
    return session_registry_count(registry) >= registry->capacity;
}

void session_registry_leave(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    registry->capacity = 0;
    registry->leaving = true;
    pthread_cond_broadcast(&registry->saver_wanted);
}

bool session_registry_is_leaving(const struct session_registry *registry)
{
    return registry->leaving;
}

size_t session_registry_count_movable(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    size_t count = 0;
    const struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        count += session_can_move(session);
    return count;
}

void session_registry_stop_serving(struct session_registry *registry)
{
    registry->stopped = true;
}

bool session_registry_is_serving(const struct session_registry *registry)
{
    return !registry->stopped;
}

static void unlink_session(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    TAILQ_REMOVE(&registry->sessions, session, link);
    registry->count--;
}

static bool record_end(const struct session_registry *registry, struct session *session,
                       enum session_state how, struct error *err)
{
    struct db_pool *db = registry->db;
    /* However a wake fails, the checkpoint still has the session. */
    if (session->is_waking && how != SESSION_EXPIRED)
        how = SESSION_PAUSED;
    if (session->is_waking && !session->has_taken_row)
        return true;
    if (!session_owners_end(db, session->key, session->run, registry->host->owner.worker, how, err))
        return false;
    if (how == SESSION_UNKNOWN)
        return true;
    /* No step will report the last of its CPU time, so that goes to the run that opened it. */
    if (how == SESSION_EXPIRED)
        session_refresh_usage(session);
    uint64_t cpu_us = session_take_cpu_us(session);
    return cpu_us < SESSION_QUIET_CPU_US || audit_add_cpu(db, session->run, cpu_us, err);
}

static bool audit_last_hosts(const struct session_registry *registry, struct session *session)
{
    if (session->proxy)
        egress_proxy_close(session->proxy);
    return session_audit_hosts(session, registry->db, registry->host->owner.worker);
}

void session_registry_end(struct session_registry *registry, struct session *session,
                          enum session_state how)
{
    struct error err = {0};
    registry_stop_sharing(registry, session);
    audit_last_hosts(registry, session);
    /* The database comes first, so that the next step learns why the session has gone. */
    if (registry->db && !record_end(registry, session, how, &err))
        log_warn("cannot note the end of the session \"%s\": %s", session->key.name, err.message);
    unlink_session(registry, session);
    /* A client waits for the answer to its close, or to the step that has ended a wake. */
    if (how == SESSION_UNKNOWN || session->is_waking)
        session_remove_soon(registry->remover, session);
    else
        session_remove(registry->remover, session);
}

static struct session *acquire_ended(struct session_registry *registry, session_check *check,
                                     const void *context, enum session_state *how)
{
    HOLD(&registry->mutex);
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        *how = session->busy || session->sharers ? SESSION_OPEN : check(session, context);
        if (*how != SESSION_OPEN) {
            session->busy = true;
            break;
        }
    }
    return session;
}

void registry_end_each(struct session_registry *registry, session_check *check, const void *context)
{
    enum session_state how = SESSION_OPEN;
    for (;;) {
        struct session *session = acquire_ended(registry, check, context, &how);
        if (!session)
            return;
        session_registry_end(registry, session, how);
    }
}

bool session_registry_add(struct session_registry *registry, struct session *session,
                          struct memory_charge *charge)
{
    HOLD(&registry->mutex);
    struct error ignored = {0};
    struct session_load load = session_charges_load(registry, session->key.tenant, NULL);
    if (room_to_open(&load, charge->mb, &ignored) != ROOM_FREE ||
        registry_find(registry, session->key))
        return false;
    session->busy = true;
    session->acquired_ms = clock_ms();
    session->charge = *charge;
    charge->mb = 0;
    session_charges_note_idle(session);
    TAILQ_INSERT_TAIL(&registry->sessions, session, link);
    registry->count++;
    return true;
}

/* The database need not be told: it knows what becomes of the sessions of a worker that has gone.
 */
void session_registry_free(struct session_registry *registry)
{
    if (!registry)
        return;
    bool has_database = true;
    for (struct session *session = TAILQ_FIRST(&registry->sessions), *next; session;
         session = next) {
        next = TAILQ_NEXT(session, link);
        has_database = has_database && audit_last_hosts(registry, session);
        session_remove(registry->remover, session);
    }
    session_remover_free(registry->remover);
    free(registry);
}
