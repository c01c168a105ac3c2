#include "db/session_owners.h"

static const char *const state_names[] = {
    [SESSION_UNKNOWN] = "",
    [SESSION_OPEN] = "open",
    [SESSION_EXPIRED] = "expired",
    [SESSION_LOST] = "lost",
};

static enum session_state state_named(struct span name)
{
    for (enum session_state state = SESSION_UNKNOWN; state < SESSION_LOST; state++)
        if (span_is(name, state_names[state]))
            return state;
    return SESSION_LOST;
}

bool session_owners_is_open(struct db_pool *db, struct session_key key, int64_t run, bool *has,
                            struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT EXISTS (SELECT FROM sessions"
               " WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND state = 'open')::text",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_int(run)),
        .prepared = true,
    };
    return db_pool_query_bool(db, &statement, has, err);
}

bool session_host_is_gone(struct db_pool *db, const char *worker, bool *gone, struct error *err)
{
    struct db_statement statement = {.sql = "SELECT session_host_is_gone($1)::text",
                                     DB_VALUES(db_text(worker))};
    return db_pool_query_bool(db, &statement, gone, err);
}

bool session_host_is_serving(struct db_pool *db, const char *worker, bool *serves,
                             struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT (NOT session_host_is_gone($1) AND"
               " NOT EXISTS (SELECT FROM workers WHERE name = $1 AND state = 'draining'))::text",
        DB_VALUES(db_text(worker)),
        .prepared = true,
    };
    return db_pool_query_bool(db, &statement, serves, err);
}

bool session_owners_find(struct db_pool *db, struct session_key key, struct session_location *found,
                         struct error *err)
{
    struct db_statement statement = {
        .sql =
            "WITH lost AS (UPDATE sessions SET state = 'lost', changed_at = now()"
            " WHERE tenant = $1 AND name = $2 AND state = 'open' AND session_host_is_gone(worker)"
            " RETURNING state) "
            "SELECT coalesce((SELECT state FROM lost), state), worker, opened_run::text "
            "FROM sessions WHERE tenant = $1 AND name = $2",
        DB_VALUES(db_text(key.tenant), db_text(key.name)),
        .prepared = true,
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *found = (struct session_location){0};
    if (!rows || db_row_count(rows) == 0)
        return rows != NULL;
    found->state = state_named(db_cell(rows, 0, 0));
    text_format(found->worker, sizeof found->worker, "%s", db_cell(rows, 0, 1).data);
    found->opened_run = db_cell_int(rows, 0, 2);
    return true;
}

bool session_owners_open(struct db_pool *db, struct session_key key, const char *worker,
                         int64_t run, uint32_t max_sessions, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT open_session($1, $2, $3, $4, $5)",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_text(worker), db_int(run),
                  db_int(max_sessions)),
        .prepared = true,
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if (span_is(db_cell(rows, 0, 0), "taken"))
        return error_set(err, ERR_CONFLICT, "another worker has just opened the session");
    if (!span_is(db_cell(rows, 0, 0), "opened"))
        return error_set(err, ERR_TOO_LARGE,
                         "the tenant has %u sessions open, which is its max_sessions; close one",
                         max_sessions);
    return true;
}

bool session_owners_end(struct db_pool *db, struct session_key key, int64_t run,
                        enum session_state state, struct error *err)
{
    struct db_statement statement = {
        .sql =
            "WITH closed AS (DELETE FROM sessions"
            " WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND $4 = '') "
            "UPDATE sessions SET state = $4, changed_at = now() "
            "WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND $4 <> '' AND state = 'open'",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_int(run), db_text(state_names[state])),
    };
    return db_pool_execute(db, &statement, err);
}

bool session_host_set_capacity(struct db_pool *db, const char *worker, const char *queue_prefix,
                               uint32_t capacity, struct error *err)
{
    struct db_statement statement = {
        .sql = "INSERT INTO session_hosts AS host VALUES ($1, $2, $3) "
               "ON CONFLICT (worker) DO UPDATE SET capacity = $3, missed_at = NULL "
               "WHERE host.capacity <> $3 OR host.missed_at IS NOT NULL",
        DB_VALUES(db_text(worker), db_text(queue_prefix), db_int(capacity)),
    };
    return db_pool_execute(db, &statement, err);
}

bool session_owners_prune(struct db_pool *db, const char *worker, struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH gone AS MATERIALIZED (SELECT worker FROM session_hosts"
               "  WHERE worker <> $1 AND session_host_is_gone(worker)),"
               " lost AS (UPDATE sessions SET state = 'lost', changed_at = now()"
               "  WHERE state = 'open' AND worker IN (TABLE gone)),"
               " old AS (DELETE FROM sessions"
               "  WHERE state <> 'open' AND changed_at < now() - interval '7 days') "
               "DELETE FROM session_hosts WHERE worker IN (TABLE gone)",
        DB_VALUES(db_text(worker)),
    };
    return db_pool_execute(db, &statement, err);
}

bool session_host_find_available(struct db_pool *db, const struct host_search *search,
                                 char host[WORKER_NAME_SIZE], struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT worker FROM session_hosts AS host "
               "WHERE worker <> $1 AND queue_prefix = $2 AND worker_is_alive(worker) AND capacity >"
               " (SELECT count(*) FROM sessions WHERE worker = host.worker AND state = 'open') "
               "AND ($4::bigint = 0 OR"
               " hashtextextended(worker || $3, 0) > hashtextextended($1 || $3, 0)) "
               "ORDER BY hashtextextended(worker || $3, 0) LIMIT 1",
        DB_VALUES(db_text(search->worker), db_text(search->queue_prefix), db_text(search->session),
                  db_int(search->only_later)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    text_format(host, WORKER_NAME_SIZE, "%s",
                rows && db_row_count(rows) ? db_cell(rows, 0, 0).data : "");
    return rows != NULL;
}

struct db_rows *session_owners_list_open(struct db_pool *db, const char *worker, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT tenant, name, opened_run::text FROM sessions "
               "WHERE worker = $1 AND state = 'open'",
        DB_VALUES(db_text(worker)),
    };
    return db_pool_query(db, &statement, err);
}
