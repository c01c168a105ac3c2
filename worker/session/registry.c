#include "session/registry.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

/* Others wait far longer than this before they take a worker for dead. */
enum { TRUST_DIRECTORY_MS = 1000 };

struct session_registry {
    const struct sandbox_host *host;
    struct db_pool *db;
    pthread_mutex_t mutex;
    TAILQ_HEAD(, session) sessions;
    size_t count;
    _Atomic uint32_t capacity;
    _Atomic bool stopped;
};

struct session_registry *sessions_create(const struct sandbox_host *host, struct db_pool *db)
{
    struct session_registry *table = must_alloc(sizeof *table);
    *table = (struct session_registry){host, db, PTHREAD_MUTEX_INITIALIZER,
                                       .capacity = host->config->sessions.max_sessions};
    TAILQ_INIT(&table->sessions);
    return table;
}

static struct session *find(const struct session_registry *table, struct session_key key)
{
    struct session *session = NULL;
    TAILQ_FOREACH (session, &table->sessions, link)
        if (strcmp(session->key.name, key.name) == 0 &&
            strcmp(session->key.tenant, key.tenant) == 0)
            break;
    return session;
}

struct session *sessions_acquire(struct session_registry *table, struct session_key key, bool *busy)
{
    HOLD(&table->mutex);
    struct session *session = find(table, key);
    *busy = session && session->busy;
    if (!session || *busy)
        return NULL;
    session->busy = true;
    return session;
}

void sessions_release(struct session_registry *table, struct session *session)
{
    HOLD(&table->mutex);
    session->busy = false;
    session->used_ms = clock_ms();
}

size_t sessions_count(struct session_registry *table)
{
    HOLD(&table->mutex);
    return table->count;
}

bool sessions_have_room(struct session_registry *table)
{
    return sessions_count(table) < table->capacity;
}

void sessions_stop_opening(struct session_registry *table)
{
    table->capacity = 0;
}

void sessions_stop_serving(struct session_registry *table)
{
    table->stopped = true;
}

bool sessions_offer(struct session_registry *table, struct error *err)
{
    return session_owners_offer(table->db, table->host->owner.worker,
                                table->host->config->queue.prefix, table->capacity, err);
}

bool sessions_add(struct session_registry *table, struct session *session)
{
    HOLD(&table->mutex);
    if (table->count >= table->capacity || find(table, session->key))
        return false;
    session->busy = true;
    TAILQ_INSERT_TAIL(&table->sessions, session, link);
    table->count++;
    return true;
}

static void take_out(struct session_registry *table, struct session *session)
{
    HOLD(&table->mutex);
    TAILQ_REMOVE(&table->sessions, session, link);
    table->count--;
}

void sessions_end(struct session_registry *table, struct session *session, enum session_state how)
{
    struct error err = {0};
    /* The directory first, so that the next step hears why the session has gone. */
    if (table->db && !session_owners_end(table->db, session->key, session->run, how, &err))
        log_warn("cannot note the end of the session \"%s\": %s", session->key.name, err.message);
    take_out(table, session);
    session_destroy(session, table->host);
}

/* Returns SESSION_OPEN for one that should go on. It is called with the mutex held. */
typedef enum session_state verdict_on_session(struct session *session, const void *context);

static struct session *acquire_ended(struct session_registry *table, verdict_on_session *judge,
                                     const void *context, enum session_state *how)
{
    HOLD(&table->mutex);
    struct session *session = NULL;
    TAILQ_FOREACH (session, &table->sessions, link) {
        *how = session->busy ? SESSION_OPEN : judge(session, context);
        if (*how != SESSION_OPEN) {
            session->busy = true;
            break;
        }
    }
    return session;
}

static void end_each(struct session_registry *table, verdict_on_session *judge, const void *context)
{
    enum session_state how = SESSION_OPEN;
    for (struct session *session; (session = acquire_ended(table, judge, context, &how));)
        sessions_end(table, session, how);
}

static enum session_state judge_by_health(struct session *session, const void *context)
{
    const struct session_registry *table = context;
    const struct sessions_config *config = &table->host->config->sessions;
    int64_t now_ms = clock_ms();
    if (now_ms - session->used_ms >= (int64_t)session->idle_timeout_s * 1000 ||
        now_ms - session->opened_ms >= (int64_t)config->max_age_s * 1000)
        return SESSION_EXPIRED;
    sandbox_is_resetting(session->box); /* Looking shows a container that has died. */
    return table->stopped || sandbox_has_failed(session->box) ? SESSION_LOST : SESSION_OPEN;
}

void sessions_expire(struct session_registry *table)
{
    end_each(table, judge_by_health, table);
}

/* A worker that was frozen or cut off may hold a session that clients have been told is lost. */
static bool is_still_listed(const struct session_registry *table, struct session *session,
                            bool *listed, struct error *err)
{
    int64_t now_ms = clock_ms();
    *listed = !table->db || now_ms - session->confirmed_ms < TRUST_DIRECTORY_MS;
    if (*listed)
        return true;
    if (!session_owners_has(table->db, session->key, session->run, listed, err))
        return false;
    session->confirmed_ms = now_ms;
    return true;
}

bool sessions_confirm(struct session_registry *table, struct session **session, struct error *err)
{
    bool listed = false;
    if (!is_still_listed(table, *session, &listed, err))
        return false;
    enum session_state state = listed ? judge_by_health(*session, table) : SESSION_LOST;
    if (state != SESSION_OPEN) {
        sessions_end(table, *session, state);
        *session = NULL;
    }
    return true;
}

struct listing {
    struct db_rows *rows;
    int64_t asked_ms;
};

/* Others took this worker for dead, and may have opened the name anew. */
static enum session_state judge_by_directory(struct session *session, const void *context)
{
    const struct listing *listing = context;
    for (size_t row = 0; row < db_row_count(listing->rows); row++)
        if (db_cell_int(listing->rows, row, 2) == session->run)
            return SESSION_OPEN;
    return session->used_ms < listing->asked_ms ? SESSION_LOST : SESSION_OPEN;
}

static bool holds(struct session_registry *table, struct session_key key)
{
    HOLD(&table->mutex);
    return find(table, key);
}

bool sessions_reconcile(struct session_registry *table, struct error *err)
{
    const char *worker = table->host->owner.worker;
    int64_t asked_ms = clock_ms();
    if (!sessions_offer(table, err) || !session_owners_clear_up(table->db, worker, err))
        return false;
    AUTO_ROWS struct db_rows *rows = session_owners_list(table->db, worker, err);
    if (!rows)
        return false;
    end_each(table, judge_by_directory, &(struct listing){rows, asked_ms});
    for (size_t row = 0; row < db_row_count(rows); row++) {
        struct session_key key = {db_cell(rows, row, 0).data, db_cell(rows, row, 1).data};
        if (!holds(table, key) &&
            !session_owners_end(table->db, key, db_cell_int(rows, row, 2), SESSION_LOST, err))
            return false;
    }
    return true;
}

bool sessions_use_volume(struct session_registry *table, const char *volume)
{
    HOLD(&table->mutex);
    const struct session *session = NULL;
    TAILQ_FOREACH (session, &table->sessions, link)
        if (strcmp(session->spec.packages.volume, volume) == 0)
            return true;
    return false;
}

/* The directory needs no word: a session whose worker has gone counts as lost. */
void sessions_free(struct session_registry *table)
{
    if (!table)
        return;
    for (struct session *session = TAILQ_FIRST(&table->sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, link);
        session_destroy(session, table->host);
    }
    free(table);
}
