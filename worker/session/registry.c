#include "session/registry.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "common/thread.h"
#include "db/audit_write.h"

/* Other workers wait far longer than this before they take a worker for dead. */
enum { TRUST_DATABASE_MS = 1000 };
enum { WATCH_EVERY_MS = 250 };
/* Sessions may hold this fraction of the budget uncharged. By default, the host has more than that
 * outside the budget. */
enum { BUDGET_PER_UNCHARGED = 8 };

struct session_registry {
    const struct sandbox_host *host;
    struct pool *pool;
    struct db_pool *db;
    pthread_mutex_t mutex;
    pthread_cond_t unshared;
    TAILQ_HEAD(, session) sessions;
    size_t count;
    _Atomic uint32_t capacity;
    _Atomic bool stopped;
    pthread_t watcher;
    int stop_watcher; /* A wakeup, or -1 until the first session has started the watcher. */
};

struct session_registry *session_registry_create(const struct sandbox_host *host, struct pool *pool,
                                                 struct db_pool *db)
{
    struct session_registry *registry = must_alloc(sizeof *registry);
    *registry = (struct session_registry){
        .host = host,
        .pool = pool,
        .db = db,
        .stop_watcher = -1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .unshared = PTHREAD_COND_INITIALIZER,
        .capacity = host->config->sessions.max_sessions,
    };
    TAILQ_INIT(&registry->sessions);
    return registry;
}

static struct session *find(const struct session_registry *registry, struct session_key key)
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
    struct session *session = find(registry, key);
    *busy = session && session->busy;
    if (!session || *busy)
        return NULL;
    session->busy = true;
    return session;
}

static void add_to_totals(struct session_totals *totals, const struct session *session)
{
    totals->count++;
    totals->idle_mb += session->idle_mb;
    totals->charged_mb += MAX(session->charge.mb, session->idle_mb);
    uint32_t limit_mb = session_limit_mb(session);
    totals->step_mb = MAX(totals->step_mb, limit_mb - MIN(session->idle_mb, limit_mb));
}

/* `asking` may be NULL. */
static struct session_load measure_load(const struct session_registry *registry, const char *tenant,
                                        const struct session *asking)
{
    struct session_load load = {
        .max_count = registry->capacity,
        .max_mb = pool_session_budget_mb(registry->pool),
        .tenant_percent = registry->host->config->sessions.tenant_percent,
        .usual_mb = registry->host->config->limits.memory_mb + NEW_SESSION_MB,
    };
    const struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        if (session == asking)
            continue;
        add_to_totals(&load.worker, session);
        if (strcmp(session->key.tenant, tenant) == 0)
            add_to_totals(&load.tenant, session);
    }
    return load;
}

static enum room raise_charge(struct session_registry *registry, struct session *session,
                              uint32_t mb, struct error *why)
{
    if (mb <= session->charge.mb)
        return ROOM_FREE;
    struct session_load load = measure_load(registry, session->key.tenant, session);
    enum room room = room_to_grow(&load, mb, why);
    if (room == ROOM_FREE && !pool_try_charge(registry->pool, &session->charge, mb))
        return ROOM_SOON;
    return room;
}

enum room session_registry_charge_limit(struct session_registry *registry, struct session *session,
                                        struct error *why)
{
    HOLD(&registry->mutex);
    return raise_charge(registry, session, session_limit_mb(session), why);
}

static void note_idle_memory(struct session *session)
{
    session->idle_mb = MAX(session->allowed_mb, session_held_mb(session));
}

void session_registry_release(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    note_idle_memory(session);
    pool_lower_charge(registry->pool, &session->charge, session->idle_mb);
    session->busy = false;
    session->used_ms = clock_ms();
}

static struct session *add_sharer(struct session_registry *registry, struct session_key key)
{
    HOLD(&registry->mutex);
    struct session *session = find(registry, key);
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

enum room session_registry_room_for(struct session_registry *registry, const struct job *job,
                                    struct error *why)
{
    HOLD(&registry->mutex);
    struct session_load load = measure_load(registry, job->tenant, NULL);
    return room_to_open(&load, session_limit_for(job), why);
}

void session_registry_stop_opening(struct session_registry *registry)
{
    registry->capacity = 0;
}

void session_registry_stop_serving(struct session_registry *registry)
{
    registry->stopped = true;
}

bool session_registry_publish_capacity(struct session_registry *registry, struct error *err)
{
    return session_host_set_capacity(registry->db, registry->host->owner.worker,
                                     registry->host->config->queue.prefix, registry->capacity, err);
}

static void unlink_session(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    TAILQ_REMOVE(&registry->sessions, session, link);
    registry->count--;
}

static void destroy(struct session_registry *registry, struct session *session)
{
    /* Its memory is free only once its container has gone. */
    struct memory_charge charge = session->charge;
    session_destroy(session, registry->host);
    pool_lower_charge(registry->pool, &charge, 0);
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

void session_registry_end(struct session_registry *registry, struct session *session,
                          enum session_state how)
{
    struct error err = {0};
    await_sharers(registry, session);
    /* The database comes first, so that the next step learns why the session has gone. */
    if (registry->db && !record_end(registry->db, session, how, &err))
        log_warn("cannot note the end of the session \"%s\": %s", session->key.name, err.message);
    unlink_session(registry, session);
    destroy(registry, session);
}

/* Returns SESSION_OPEN for one that should go on. It is called with the mutex held. */
typedef enum session_state session_check(struct session *session, const void *context);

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

static void end_each(struct session_registry *registry, session_check *check, const void *context)
{
    enum session_state how = SESSION_OPEN;
    for (;;) {
        struct session *session = acquire_ended(registry, check, context, &how);
        if (!session)
            return;
        session_registry_end(registry, session, how);
    }
}

static enum session_state check_health(struct session *session, const void *context)
{
    const struct session_registry *registry = context;
    const struct sessions_config *config = &registry->host->config->sessions;
    int64_t now_ms = clock_ms();
    if (now_ms - session->used_ms >= (int64_t)session->idle_timeout_s * 1000 ||
        now_ms - session->opened_ms >= (int64_t)config->max_age_s * 1000)
        return SESSION_EXPIRED;
    return registry->stopped || !session_poll(session) ? SESSION_LOST : SESSION_OPEN;
}

void session_registry_expire(struct session_registry *registry)
{
    end_each(registry, check_health, registry);
}

static bool try_to_allow(struct session_registry *registry, struct session *session,
                         uint32_t held_mb)
{
    uint32_t mb = MIN(held_mb + SESSION_MARGIN_MB, session_limit_mb(session));
    if (raise_charge(registry, session, mb, &(struct error){0}) != ROOM_FREE)
        return false;
    session_allow_memory(session, MAX(mb, session->allowed_mb));
    return true;
}

/* For one that init has stopped. Twice what it holds saves stopping it again and again. */
static void try_to_continue(struct session_registry *registry, struct session *session)
{
    uint32_t held_mb = session_held_mb(session);
    if (!try_to_allow(registry, session, 2 * held_mb))
        try_to_allow(registry, session, held_mb);
    note_idle_memory(session);
    /* Even if it must stay stopped, the budget should know what it holds. */
    raise_charge(registry, session, session->idle_mb, &(struct error){0});
}

static void follow_memory(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (!session->busy && session_poll(session) && session->usage.stopped)
            try_to_continue(registry, session);
}

static uint32_t uncharged_mb(const struct session *session)
{
    return session->idle_mb - MIN(session->charge.mb, session->idle_mb);
}

/* A process can take much between two of init's samples. If there is no room for that, and it adds
 * up, the session that is furthest past its charge has to go. */
static enum session_state check_uncharged(struct session *session, const void *context)
{
    const struct session_registry *registry = context;
    uint64_t total_mb = 0;
    const struct session *other = NULL;
    if (uncharged_mb(session) == 0)
        return SESSION_OPEN;
    TAILQ_FOREACH (other, &registry->sessions, link) {
        if (uncharged_mb(other) > uncharged_mb(session))
            return SESSION_OPEN;
        total_mb += uncharged_mb(other);
    }
    /* One session's growth is always tolerated, however small the budget. */
    if (total_mb - uncharged_mb(session) <= pool_budget_mb(registry->pool) / BUDGET_PER_UNCHARGED)
        return SESSION_OPEN;
    log_warn("ending the session \"%s\" of the tenant %s, which took %u MB between steps that "
             "pool.memory_mb has no room for",
             session->key.name, session->key.tenant, uncharged_mb(session));
    return SESSION_LOST;
}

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

/* Not the janitor's work, since a sweep can take seconds, and a local command has no janitor. */
static void *watcher_thread(void *argument)
{
    struct session_registry *registry = argument;
    while (!fd_wait_readable(registry->stop_watcher, WATCH_EVERY_MS)) {
        follow_memory(registry);
        end_each(registry, check_uncharged, registry);
        lower_weights(registry);
    }
    return NULL;
}

bool session_registry_add(struct session_registry *registry, struct session *session,
                          struct memory_charge *charge)
{
    HOLD(&registry->mutex);
    struct error ignored = {0};
    struct session_load load = measure_load(registry, session->key.tenant, NULL);
    if (room_to_open(&load, charge->mb, &ignored) != ROOM_FREE || find(registry, session->key))
        return false;
    session->busy = true;
    session->charge = *charge;
    charge->mb = 0;
    note_idle_memory(session);
    TAILQ_INSERT_TAIL(&registry->sessions, session, link);
    registry->count++;
    if (registry->stop_watcher < 0) {
        registry->stop_watcher = wakeup_create();
        registry->watcher = thread_start("sessions", watcher_thread, registry);
    }
    return true;
}

/* A worker that was frozen or cut off may hold a session that clients have been told is lost. */
static bool is_still_listed(const struct session_registry *registry, struct session *session,
                            bool *listed, struct error *err)
{
    int64_t now_ms = clock_ms();
    *listed = !registry->db || now_ms - session->confirmed_ms < TRUST_DATABASE_MS;
    if (*listed)
        return true;
    if (!session_owners_is_open(registry->db, session->key, session->run, listed, err))
        return false;
    session->confirmed_ms = now_ms;
    return true;
}

bool session_registry_confirm(struct session_registry *registry, struct session **session,
                              struct error *err)
{
    bool listed = false;
    if (!is_still_listed(registry, *session, &listed, err))
        return false;
    enum session_state state = listed ? check_health(*session, registry) : SESSION_LOST;
    if (state != SESSION_OPEN) {
        session_registry_end(registry, *session, state);
        *session = NULL;
    }
    return true;
}

bool session_registry_share(struct session_registry *registry, struct session_key key,
                            struct session **session, struct error *err)
{
    *session = add_sharer(registry, key);
    bool listed = false;
    bool ok = !*session || is_still_listed(registry, *session, &listed, err);
    if (*session && !listed) {
        session_registry_unshare(registry, *session);
        *session = NULL;
    }
    return ok;
}

/* The columns of session_owners_list_open. */
enum { COLUMN_TENANT, COLUMN_NAME, COLUMN_RUN };

/* The sessions that the database gives as this worker's. */
struct owned_sessions {
    struct db_rows *rows;
    int64_t asked_ms;
};

/* If it is not listed, other workers took this one for dead, and may have opened the name anew. */
static enum session_state check_listed(struct session *session, const void *context)
{
    const struct owned_sessions *owned = context;
    for (size_t row = 0; row < db_row_count(owned->rows); row++)
        if (db_cell_int(owned->rows, row, COLUMN_RUN) == session->run)
            return SESSION_OPEN;
    return session->used_ms < owned->asked_ms ? SESSION_LOST : SESSION_OPEN;
}

static bool has_session(struct session_registry *registry, struct session_key key)
{
    HOLD(&registry->mutex);
    return find(registry, key);
}

bool session_registry_reconcile(struct session_registry *registry, struct error *err)
{
    const char *worker = registry->host->owner.worker;
    int64_t asked_ms = clock_ms();
    if (!session_registry_publish_capacity(registry, err) ||
        !session_owners_prune(registry->db, worker, err))
        return false;
    AUTO_ROWS struct db_rows *rows = session_owners_list_open(registry->db, worker, err);
    if (!rows)
        return false;
    end_each(registry, check_listed, &(struct owned_sessions){.rows = rows, .asked_ms = asked_ms});
    for (size_t row = 0; row < db_row_count(rows); row++) {
        struct session_key key = {.tenant = db_cell(rows, row, COLUMN_TENANT).data,
                                  .name = db_cell(rows, row, COLUMN_NAME).data};
        if (!has_session(registry, key) &&
            !session_owners_end(registry->db, key, db_cell_int(rows, row, COLUMN_RUN), SESSION_LOST,
                                err))
            return false;
    }
    return true;
}

bool session_registry_uses_volume(struct session_registry *registry, const char *volume)
{
    HOLD(&registry->mutex);
    const struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (strcmp(session->spec.packages.volume, volume) == 0)
            return true;
    return false;
}

/* The database need not be told: a session whose worker has gone counts as lost. */
void session_registry_free(struct session_registry *registry)
{
    if (!registry)
        return;
    if (registry->stop_watcher >= 0) {
        wakeup_signal(registry->stop_watcher);
        pthread_join(registry->watcher, NULL);
        fd_release(&registry->stop_watcher);
    }
    for (struct session *session = TAILQ_FIRST(&registry->sessions), *next; session;
         session = next) {
        next = TAILQ_NEXT(session, link);
        destroy(registry, session);
    }
    free(registry);
}
