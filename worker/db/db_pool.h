/* A few connections that many threads share, opened as they are needed. If the server allows
 * fewer than the settings do, the threads share those. Prepared statements that have had to wait
 * for a connection are sent together, so a distant server is not limited to one each round trip. */
#pragma once

#include "config/config.h"
#include "db/db.h"

struct db_pool;

/* Borrows the settings. */
struct db_pool *db_pool_create(const struct database_config *config);
void db_pool_free(struct db_pool *pool);
/* Lets a server that is at its limit accept a connection that matters more. */
void db_pool_close_idle(struct db_pool *pool);

/* As db_query. If the connection turns out to have broken, it tries once on a new one, so the
 * statement must be safe to repeat. */
MUST_CHECK struct db_rows *db_pool_query(struct db_pool *pool, const struct db_statement *statement,
                                         struct error *err);
MUST_CHECK bool db_pool_execute(struct db_pool *pool, const struct db_statement *statement,
                                struct error *err);
/* For a statement that selects one boolean, cast to text. */
MUST_CHECK bool db_pool_query_bool(struct db_pool *pool, const struct db_statement *statement,
                                   bool *yes, struct error *err);

/* Lends a connection in a read-only transaction, where the server gives each statement one process
 * and that much time, which must be under db.h's own limit. NULL on failure. */
MUST_CHECK struct db *db_pool_begin_reading(struct db_pool *pool, uint32_t timeout_s,
                                            struct error *err);
/* `bytes_read` may be a guess. It decides whether the connection is worth its memory. */
void db_pool_end_reading(struct db_pool *pool, struct db *db, size_t bytes_read);
