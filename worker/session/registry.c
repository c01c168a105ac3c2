#include "session/registry.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

/* Other workers wait far longer than this before they take a worker for dead. */
enum { TRUST_DATABASE_MS = 1000 };

struct session_registry {
    const struct sandbox_host *host;
    struct db_pool *db;
    pthread_mutex_t mutex;
    TAILQ_HEAD(, session) sessions;
    size_t count;
    _Atomic uint32_t capacity;
    _Atomic bool stopped;
};

struct session_registry *session_registry_create(const struct sandbox_host *host,
                                                 struct db_pool *db)
{
    struct session_registry *registry = must_alloc(sizeof *registry);
    *registry = (struct session_registry){
        .host = host,
        .db = db,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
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

void session_registry_release(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    session->busy = false;
    session->used_ms = clock_ms();
}

size_t session_registry_count(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    return registry->count;
}

bool session_registry_has_space(struct session_registry *registry)
{
    return session_registry_count(registry) < registry->capacity;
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

bool session_registry_add(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    if (registry->count >= registry->capacity || find(registry, session->key))
        return false;
    session->busy = true;
    TAILQ_INSERT_TAIL(&registry->sessions, session, link);
    registry->count++;
    return true;
}

static void unlink_session(struct session_registry *registry, struct session *session)
{
    HOLD(&registry->mutex);
    TAILQ_REMOVE(&registry->sessions, session, link);
    registry->count--;
}

void session_registry_end(struct session_registry *registry, struct session *session,
                          enum session_state how)
{
    struct error err = {0};
    /* The database comes first, so that the next step learns why the session has gone. */
    if (registry->db && !session_owners_end(registry->db, session->key, session->run, how, &err))
        log_warn("cannot note the end of the session \"%s\": %s", session->key.name, err.message);
    unlink_session(registry, session);
    session_destroy(session, registry->host);
}

/* Returns SESSION_OPEN for one that should go on. It is called with the mutex held. */
typedef enum session_state session_check(struct session *session, const void *context);

static struct session *acquire_ended(struct session_registry *registry, session_check *check,
                                     const void *context, enum session_state *how)
{
    HOLD(&registry->mutex);
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        *how = session->busy ? SESSION_OPEN : check(session, context);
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
    sandbox_is_resetting(session->box); /* Reading shows a container that has died. */
    return registry->stopped || sandbox_has_failed(session->box) ? SESSION_LOST : SESSION_OPEN;
}

void session_registry_expire(struct session_registry *registry)
{
    end_each(registry, check_health, registry);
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
    for (struct session *session = TAILQ_FIRST(&registry->sessions), *next; session;
         session = next) {
        next = TAILQ_NEXT(session, link);
        session_destroy(session, registry->host);
    }
    free(registry);
}
