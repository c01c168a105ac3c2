#include "db/db_pool.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/thread.h"

/* libpq keeps buffers as large as the largest message that they ever held. */
#define LARGE_MESSAGE_BYTES MIB

enum { REFUSAL_PAUSE_MS = 5000, BORROW_TIMEOUT_MS = 30000 };

struct db_pool {
    const struct database_config *config;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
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
    return pool;
}

void db_pool_close_idle(struct db_pool *pool)
{
    HOLD(&pool->mutex);
    while (pool->idle_count) {
        db_close(pool->idle[--pool->idle_count]);
        pool->count--;
    }
    pthread_cond_broadcast(&pool->changed);
}

void db_pool_free(struct db_pool *pool)
{
    if (pool)
        db_pool_close_idle(pool);
    free(pool);
}

static bool may_open(const struct db_pool *pool)
{
    return pool->count == 0 ||
           (pool->count < pool->config->connections && clock_ms() >= pool->not_before_ms);
}

/* NULL means that the caller may open a new connection. The wait ends, since every borrower's
 * statement has a time limit. */
static struct db *borrow(struct db_pool *pool)
{
    HOLD(&pool->mutex);
    while (pool->idle_count == 0 && !may_open(pool))
        condition_wait_until(&pool->changed, &pool->mutex, clock_ms() + REFUSAL_PAUSE_MS);
    if (pool->idle_count)
        return pool->idle[--pool->idle_count];
    pool->count++;
    return NULL;
}

/* A server that refuses one more connection still serves those that it has. NULL if there are
 * none. */
static struct db *borrow_after_refusal(struct db_pool *pool)
{
    int64_t deadline_ms = clock_ms() + BORROW_TIMEOUT_MS;
    HOLD(&pool->mutex);
    pool->count--;
    pool->not_before_ms = clock_ms() + REFUSAL_PAUSE_MS;
    pthread_cond_broadcast(&pool->changed);
    while (pool->idle_count == 0 && pool->count)
        if (!condition_wait_until(&pool->changed, &pool->mutex, deadline_ms))
            break;
    return pool->idle_count ? pool->idle[--pool->idle_count] : NULL;
}

/* NULL gives up the place of a connection that was closed. */
static void give_back(struct db_pool *pool, struct db *db)
{
    HOLD(&pool->mutex);
    if (db) {
        pool->idle[pool->idle_count++] = db;
        pthread_cond_signal(&pool->changed);
    } else {
        pool->count--;
        pthread_cond_broadcast(&pool->changed);
    }
}

static bool was_large(const struct db_statement *statement)
{
    for (size_t i = 0; i < statement->count; i++)
        if (statement->values[i].bytes.len > LARGE_MESSAGE_BYTES)
            return true;
    return false;
}

struct db_rows *db_pool_query(struct db_pool *pool, const struct db_statement *statement,
                              struct error *err)
{
    struct db *db = borrow(pool);
    struct db_rows *rows = db ? db_query(db, statement, err) : NULL;
    if (!rows && (!db || db_is_broken(db))) {
        db_close(db);
        db = db_connect_to_write(pool->config->url, err) ?: borrow_after_refusal(pool);
        if (!db)
            return NULL;
        rows = db_query(db, statement, err);
    }
    if (db_is_broken(db) || was_large(statement)) {
        db_close(db);
        db = NULL;
    }
    give_back(pool, db);
    return rows;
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
