#include "db/presence.h"

#include "common/version.h"

bool presence_read_deployment(struct db *db, char id[UUID_SIZE], struct error *err)
{
    struct db_statement statement = {.sql = "SELECT min(id::text) FROM deployment"};
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    if (rows)
        text_format(id, UUID_SIZE, "%s", db_cell(rows, 0, 0).data ?: "");
    return rows != NULL;
}

bool presence_identify_database(struct db *db, char id[DATABASE_ID_SIZE], struct error *err)
{
    struct db_statement in_cluster = {
        .sql = "SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database "
               "WHERE datname = current_database()",
    };
    /* For a server that keeps its identifier from this role. */
    struct db_statement alone = {
        .sql = "SELECT oid::text FROM pg_database WHERE datname = current_database()",
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &in_cluster, err) ?: db_query(db, &alone, err);
    if (rows)
        text_format(id, DATABASE_ID_SIZE, "%s", db_cell(rows, 0, 0).data ?: "");
    return rows != NULL;
}

bool presence_take_lock(struct db *db, const char *name, uint32_t lease_s, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT pg_try_advisory_lock(hashtextextended($1, 0))::text,"
               " set_config('idle_session_timeout', $2, false)",
        DB_VALUES(db_text(name), db_int((int64_t)lease_s * 1000)),
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    if (!rows)
        return false;
    if (!span_is(db_cell(rows, 0, 0), "true"))
        return error_set(err, ERR_UNAVAILABLE, "the database still has this worker's old lock");
    return true;
}

bool presence_report(struct db *db, const struct presence *presence, struct error *err)
{
    struct db_statement statement = {
        .sql = "INSERT INTO workers"
               " (name, queue_prefix, version, state, slots, busy_slots, containers) "
               "VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name) DO UPDATE "
               "SET state = $4, busy_slots = $6, containers = $7, seen_at = now()",
        DB_VALUES(db_text(presence->name), db_text(presence->queue_prefix), db_text(SANDQ_VERSION),
                  db_text(presence->state), db_int((int64_t)presence->slots),
                  db_int((int64_t)presence->busy_slots), db_int((int64_t)presence->containers)),
        .prepared = true,
    };
    return db_execute(db, &statement, err);
}

bool presence_remove_own(struct db *db, const char *name, struct error *err)
{
    /* Jobs that outlasted the drain must not count as having killed this worker. */
    struct db_statement statement = {
        .sql = "WITH unfinished AS (UPDATE code_executions"
               " SET status = 'interrupted', holds_id = false, finished_at = now()"
               " WHERE status = 'running' AND worker = $1) "
               "DELETE FROM workers WHERE name = $1",
        DB_VALUES(db_text(name)),
    };
    return db_execute(db, &statement, err);
}

static bool end_claim(struct db *db, int64_t run, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE code_executions SET status = 'interrupted', holds_id = false,"
               " finished_at = now() "
               "WHERE run = (SELECT run FROM code_executions WHERE run = $1 AND finished_at IS NULL"
               " FOR UPDATE SKIP LOCKED)",
        DB_VALUES(db_int(run)),
    };
    return db_execute(db, &statement, err);
}

bool presence_review_claims(struct db *db, const char *name,
                            bool (*review)(void *context, int64_t delivery, bool cancelled),
                            void *context, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT run::text, delivery::text, requested_at::text "
               "FROM code_executions LEFT JOIN cancellations USING (tenant, id) "
               "WHERE status = 'running' AND worker = $1",
        DB_VALUES(db_text(name)),
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    if (!rows)
        return false;
    for (size_t i = 0; i < db_row_count(rows); i++) {
        bool cancelled = db_cell(rows, i, 2).data != NULL;
        bool keep = review(context, db_cell_int(rows, i, 1), cancelled);
        if (!keep && !end_claim(db, db_cell_int(rows, i, 0), err))
            return false;
    }
    return true;
}

bool presence_is_alive(struct db_pool *db, const char *name, bool *alive, struct error *err)
{
    struct db_statement statement = {.sql = "SELECT worker_is_alive($1)::text",
                                     DB_VALUES(db_text(name))};
    return db_pool_query_bool(db, &statement, alive, err);
}

bool presence_is_gone(struct db_pool *db, const char *name, bool *gone, struct error *err)
{
    struct db_statement statement = {.sql = "SELECT worker_is_gone($1)::text",
                                     DB_VALUES(db_text(name))};
    return db_pool_query_bool(db, &statement, gone, err);
}

bool presence_remove_dead(struct db_pool *db, const char *name, struct error *err)
{
    struct db_statement statement = {
        .sql =
            "WITH running AS MATERIALIZED ("
            "  SELECT run, worker FROM code_executions WHERE status = 'running'"
            "  AND worker <> $1 AND worker_is_alive($1)),"
            " claims AS (UPDATE code_executions"
            "  SET status = 'abandoned', holds_id = false, finished_at = now()"
            "  WHERE run IN (SELECT run FROM running WHERE worker_is_gone(worker))"
            "  AND finished_at IS NULL),"
            " old AS (DELETE FROM cancellations WHERE requested_at < now() - interval '30 days') "
            "DELETE FROM workers WHERE name <> $1 AND worker_is_gone(name)",
        DB_VALUES(db_text(name)),
    };
    return db_pool_execute(db, &statement, err);
}
