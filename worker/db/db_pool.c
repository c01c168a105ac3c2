#include "db/db_pool.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "common/clock.h"
#include "common/thread.h"

/* libpq keeps buffers as large as the largest message that they ever held. */
#define LARGE_MESSAGE_BYTES MIB

enum { REFUSAL_PAUSE_MS = 5000, BORROW_TIMEOUT_MS = 30000, MAX_BATCH = 16 };

/* A thread that has a statement and no connection. */
struct waiter {
    struct db_call call;
    enum { WAITER_IN_LINE, WAITER_IN_BATCH, WAITER_ANSWERED } state;
    pthread_cond_t woken;
    TAILQ_ENTRY(waiter) link;
};

/* Those whose statements one thread sends. It is the first of them. */
struct batch {
    struct waiter *members[MAX_BATCH];
    size_t count;
};

struct db_pool {
    const struct database_config *config;
    pthread_mutex_t mutex;
    pthread_cond_t changed; /* For threads that the server has refused a connection. */
    TAILQ_HEAD(, waiter) line;
    size_t count;          /* Connections that are idle, lent or being opened. */
    int64_t not_before_ms; /* For opening another, after one failed. */
    size_t idle_count;
    struct db *idle[];
};

struct db_pool *db_pool_create(const struct database_config *config)
{
    struct db_pool *pool = must_alloc(sizeof *pool + config->connections * sizeof(void *));
    *pool = (struct db_pool){
        .config = config,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    TAILQ_INIT(&pool->line);
    return pool;
}

static bool may_open(const struct db_pool *pool)
{
    return pool->count == 0 ||
           (pool->count < pool->config->connections && clock_ms() >= pool->not_before_ms);
}

/* It wakes only the first in line, who calls this again as it leaves. */
static void announce_change(struct db_pool *pool)
{
    pthread_cond_broadcast(&pool->changed);
    if (!TAILQ_EMPTY(&pool->line) && (pool->idle_count || may_open(pool)))
        pthread_cond_signal(&TAILQ_FIRST(&pool->line)->woken);
}

void db_pool_close_idle(struct db_pool *pool)
{
    HOLD(&pool->mutex);
    while (pool->idle_count) {
        db_close(pool->idle[--pool->idle_count]);
        pool->count--;
    }
    announce_change(pool);
}

void db_pool_free(struct db_pool *pool)
{
    if (pool)
        db_pool_close_idle(pool);
    free(pool);
}

static bool is_large(const struct db_statement *statement)
{
    for (size_t i = 0; i < statement->count; i++)
        if (statement->values[i].bytes.len > LARGE_MESSAGE_BYTES)
            return true;
    return false;
}

static bool may_join_batch(const struct db *db, const struct waiter *waiter)
{
    return db_has_prepared(db, waiter->call.statement) && !is_large(waiter->call.statement);
}

static void fill_batch(struct db_pool *pool, const struct db *db, struct batch *batch)
{
    for (struct waiter *waiter = TAILQ_FIRST(&pool->line), *next;
         waiter && batch->count < MAX_BATCH; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (!may_join_batch(db, waiter))
            continue;
        TAILQ_REMOVE(&pool->line, waiter, link);
        waiter->state = WAITER_IN_BATCH;
        batch->members[batch->count++] = waiter;
    }
}

/* For the batch's one member, to which it may add others. NULL means that another thread has
 * answered it, or else that it may open a new connection. The wait ends, since every borrower's
 * statement has a time limit. */
static struct db *borrow(struct db_pool *pool, struct batch *batch)
{
    struct waiter *own = batch->members[0];
    HOLD(&pool->mutex);
    TAILQ_INSERT_TAIL(&pool->line, own, link);
    while (own->state == WAITER_IN_BATCH ||
           (own->state == WAITER_IN_LINE && pool->idle_count == 0 && !may_open(pool)))
        condition_wait_until(&own->woken, &pool->mutex, clock_ms() + REFUSAL_PAUSE_MS);
    if (own->state == WAITER_ANSWERED)
        return NULL;
    TAILQ_REMOVE(&pool->line, own, link);
    struct db *db = pool->idle_count ? pool->idle[--pool->idle_count] : NULL;
    if (!db)
        pool->count++;
    else if (may_join_batch(db, own))
        fill_batch(pool, db, batch);
    announce_change(pool);
    return db;
}

/* Those that a broken connection has failed go back in line, to try on another. */
static void release_others(struct db_pool *pool, const struct batch *batch, bool broken)
{
    HOLD(&pool->mutex);
    for (size_t i = 1; i < batch->count; i++) {
        struct waiter *waiter = batch->members[i];
        waiter->state = broken && !waiter->call.rows ? WAITER_IN_LINE : WAITER_ANSWERED;
        if (waiter->state == WAITER_IN_LINE)
            TAILQ_INSERT_TAIL(&pool->line, waiter, link);
        pthread_cond_signal(&waiter->woken);
    }
}

/* Returns the first member's rows. */
static struct db_rows *run_batch(struct db_pool *pool, struct db *db, const struct batch *batch)
{
    struct db_call *calls[MAX_BATCH] = {&batch->members[0]->call};
    if (batch->count == 1)
        return db_query(db, calls[0]->statement, calls[0]->err);
    for (size_t i = 1; i < batch->count; i++)
        calls[i] = &batch->members[i]->call;
    db_query_together(db, calls, batch->count);
    release_others(pool, batch, db_is_broken(db));
    return calls[0]->rows;
}

/* A server that refuses one more connection still serves those that it has. NULL if there are
 * none. */
static struct db *borrow_after_refusal(struct db_pool *pool)
{
    int64_t deadline_ms = clock_ms() + BORROW_TIMEOUT_MS;
    HOLD(&pool->mutex);
    pool->count--;
    pool->not_before_ms = clock_ms() + REFUSAL_PAUSE_MS;
    announce_change(pool);
    while (pool->idle_count == 0 && pool->count)
        if (!condition_wait_until(&pool->changed, &pool->mutex, deadline_ms))
            break;
    return pool->idle_count ? pool->idle[--pool->idle_count] : NULL;
}

/* NULL gives up the place of a connection that was closed. */
static void give_back(struct db_pool *pool, struct db *db)
{
    HOLD(&pool->mutex);
    if (db)
        pool->idle[pool->idle_count++] = db;
    else
        pool->count--;
    announce_change(pool);
}

/* Returns the connection that it used, which is still borrowed, or NULL. */
static struct db *query_and_keep(struct db_pool *pool, const struct db_statement *statement,
                                 struct db_rows **rows, struct error *err)
{
    struct waiter own = {.call = {.statement = statement, .err = err},
                         .woken = PTHREAD_COND_INITIALIZER};
    struct batch batch = {.members = {&own}, .count = 1};
    struct db *db = borrow(pool, &batch);
    pthread_cond_destroy(&own.woken);
    if (own.state == WAITER_ANSWERED) {
        *rows = own.call.rows;
        return NULL;
    }
    *rows = db ? run_batch(pool, db, &batch) : NULL;
    if (!*rows && (!db || db_is_broken(db))) {
        db_close(db);
        db = db_connect_to_write(pool->config->url, err) ?: borrow_after_refusal(pool);
        *rows = db ? db_query(db, statement, err) : NULL;
    }
    return db;
}

static void give_back_or_close(struct db_pool *pool, struct db *db, bool may_keep)
{
    if (db_is_broken(db) || !may_keep) {
        db_close(db);
        db = NULL;
    }
    give_back(pool, db);
}

struct db_rows *db_pool_query(struct db_pool *pool, const struct db_statement *statement,
                              struct error *err)
{
    struct db_rows *rows = NULL;
    struct db *db = query_and_keep(pool, statement, &rows, err);
    if (db)
        give_back_or_close(pool, db, !is_large(statement));
    return rows;
}

struct db *db_pool_begin_reading(struct db_pool *pool, uint32_t timeout_s, struct error *err)
{
    struct db_statement begin = {.sql = "BEGIN READ ONLY"};
    /* Local settings, since a pooler may give the session to others afterwards. */
    struct db_statement limit = {
        .sql = "SELECT set_config('statement_timeout', $1 || 's', true),"
               " set_config('max_parallel_workers_per_gather', '0', true),"
               " set_config('jit', 'off', true)",
        DB_VALUES(db_int(timeout_s)),
    };
    AUTO_ROWS struct db_rows *rows = NULL;
    struct db *db = query_and_keep(pool, &begin, &rows, err);
    if (rows && db_execute(db, &limit, err))
        return db;
    if (db)
        give_back_or_close(pool, db, false);
    return NULL;
}

void db_pool_end_reading(struct db_pool *pool, struct db *db, size_t bytes_read)
{
    bool may_keep = !db_is_broken(db) && bytes_read <= LARGE_MESSAGE_BYTES &&
                    db_run_script(db, "ROLLBACK", &(struct error){0});
    give_back_or_close(pool, db, may_keep);
}

bool db_pool_execute(struct db_pool *pool, const struct db_statement *statement, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(pool, statement, err);
    return rows != NULL;
}

bool db_pool_query_bool(struct db_pool *pool, const struct db_statement *statement, bool *yes,
                        struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(pool, statement, err);
    *yes = rows && span_is(db_cell(rows, 0, 0), "true");
    return rows != NULL;
}
