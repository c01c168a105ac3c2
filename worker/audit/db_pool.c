#include "audit/db_pool.h"

#include <stdlib.h>

#include "common/thread.h"

/* libpq keeps buffers as large as the largest message that they ever held. */
#define LARGE_MESSAGE_BYTES MIB

struct db_pool {
    const struct database_config *config;
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    size_t idle_count;
    struct db *idle[]; /* NULL stands for one that has yet to be opened. */
};

struct db_pool *db_pool_create(const struct database_config *config)
{
    struct db_pool *pool = must_alloc(sizeof *pool + config->connections * sizeof(void *));
    *pool = (struct db_pool){config, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                             config->connections};
    return pool;
}

void db_pool_free(struct db_pool *pool)
{
    for (size_t i = 0; pool && i < pool->idle_count; i++)
        db_close(pool->idle[i]);
    free(pool);
}

/* The wait ends, since every borrower's statement has a time limit. */
static struct db *borrow(struct db_pool *pool)
{
    HOLD(&pool->mutex);
    while (pool->idle_count == 0)
        pthread_cond_wait(&pool->returned, &pool->mutex);
    return pool->idle[--pool->idle_count];
}

static void give_back(struct db_pool *pool, struct db *db)
{
    HOLD(&pool->mutex);
    pool->idle[pool->idle_count++] = db;
    pthread_cond_signal(&pool->returned);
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
        db = db_connect(pool->config->url, err);
        rows = db ? db_query(db, statement, err) : NULL;
    }
    if (db && (db_is_broken(db) || was_large(statement))) {
        db_close(db);
        db = NULL;
    }
    give_back(pool, db);
    return rows;
}

bool db_pool_execute(struct db_pool *pool, const struct db_statement *statement, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(pool, statement, err);
    return rows;
}

bool db_pool_ask(struct db_pool *pool, const struct db_statement *statement, bool *yes,
                 struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(pool, statement, err);
    *yes = rows && span_is(db_cell(rows, 0, 0), "true");
    return rows;
}
