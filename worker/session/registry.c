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
                                                 struct db_pool *db)
{
    struct session_registry *registry = must_alloc(sizeof *registry);
    *registry = (struct session_registry){
        .host = host,
        .pool = pool,
        .db = db,
        .remover = session_remover_create(host, pool),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .unshared = PTHREAD_COND_INITIALIZER,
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
    return session;
}

void session_registry_release(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    session_charges_settle(registry, session);
    session->busy = false;
    session->used_ms = clock_ms();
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

static void await_sharers(struct session_registry *registry, struct session *session)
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
}

bool session_registry_is_full(struct session_registry *registry)
{
    return session_registry_count(registry) >= registry->capacity;
}

void session_registry_stop_opening(struct session_registry *registry)
{
    registry->capacity = 0;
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

static bool record_end(struct db_pool *db, struct session *session, enum session_state how,
                       struct error *err)
{
    if (!session_owners_end(db, session->key, session->run, how, err))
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
    await_sharers(registry, session);
    audit_last_hosts(registry, session);
    /* The database comes first, so that the next step learns why the session has gone. */
    if (registry->db && !record_end(registry->db, session, how, &err))
        log_warn("cannot note the end of the session \"%s\": %s", session->key.name, err.message);
    unlink_session(registry, session);
    /* A client waits for the answer to its close. */
    if (how == SESSION_UNKNOWN)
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
    session->charge = *charge;
    charge->mb = 0;
    session_charges_note_idle(session);
    TAILQ_INSERT_TAIL(&registry->sessions, session, link);
    registry->count++;
    return true;
}

/* The database need not be told: a session whose worker has gone counts as lost. */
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
