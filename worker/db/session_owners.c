#include "db/session_owners.h"

static const char *const state_names[] = {
    [SESSION_UNKNOWN] = "",        [SESSION_OPEN] = "open", [SESSION_PAUSED] = "paused",
    [SESSION_EXPIRED] = "expired", [SESSION_LOST] = "lost",
};

static enum session_state state_named(struct span name)
{
    for (enum session_state state = SESSION_UNKNOWN; state < SESSION_LOST; state++)
        if (span_is(name, state_names[state]))
            return state;
    return SESSION_LOST;
}

bool session_owners_is_open(struct db_pool *db, struct session_key key, int64_t run,
                            const char *worker, bool *has, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT EXISTS (SELECT FROM sessions"
               " WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND state = 'open'"
               " AND worker = $4)::text",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_int(run), db_text(worker)),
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
    enum { STATE, WORKER, RUN, CHECKPOINT, LIMIT_MB, FINGERPRINT };
    struct db_statement statement = {
        .sql = "WITH ended AS (UPDATE sessions AS s SET changed_at = now(),"
               "  state = CASE WHEN state = 'open' THEN 'lost' ELSE session_state(s) END"
               " WHERE tenant = $1 AND name = $2 AND CASE WHEN state = 'open'"
               "  THEN session_host_is_gone(worker) ELSE session_state(s) <> state END"
               " RETURNING state) "
               "SELECT coalesce((SELECT state FROM ended), state), worker, opened_run::text,"
               " (SELECT id::text FROM checkpoints WHERE session_run = opened_run AND automatic),"
               " limit_mb::text, coalesce(fingerprint, '') "
               "FROM sessions WHERE tenant = $1 AND name = $2",
        DB_VALUES(db_text(key.tenant), db_text(key.name)),
        .prepared = true,
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *found = (struct session_location){0};
    if (!rows || db_row_count(rows) == 0)
        return rows != NULL;
    found->state = state_named(db_cell(rows, 0, STATE));
    text_format(found->worker, sizeof found->worker, "%s", db_cell(rows, 0, WORKER).data);
    found->opened_run = db_cell_int(rows, 0, RUN);
    found->checkpoint_id = db_cell_int(rows, 0, CHECKPOINT);
    found->limit_mb = (uint32_t)db_cell_int(rows, 0, LIMIT_MB);
    text_format(found->fingerprint, sizeof found->fingerprint, "%s",
                db_cell(rows, 0, FINGERPRINT).data);
    return true;
}

bool session_owners_open(struct db_pool *db, const struct new_session *session,
                         uint32_t max_sessions, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT open_session($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        DB_VALUES(db_text(session->key.tenant), db_text(session->key.name),
                  db_text(session->worker), db_int(session->run), db_int(max_sessions),
                  db_text(session->fingerprint), db_int(session->limit_mb),
                  db_int(session->idle_timeout_s), db_int(session->max_age_s)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if (span_is(db_cell(rows, 0, 0), "taken"))
        return error_set(err, ERR_CONFLICT, "another worker has just opened the session");
    if (!span_is(db_cell(rows, 0, 0), "opened"))
        return error_set(err, ERR_TOO_LARGE,
                         "the tenant has %u sessions open or paused, which is its max_sessions; "
                         "close one",
                         max_sessions);
    return true;
}

bool session_owners_end(struct db_pool *db, struct session_key key, int64_t run, const char *worker,
                        enum session_state state, struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH closed AS (DELETE FROM sessions"
               " WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND $4 = '') "
               "UPDATE sessions SET state = $4, changed_at = now() "
               "WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND $4 <> ''"
               " AND state = 'open' AND worker = $5",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_int(run), db_text(state_names[state]),
                  db_text(worker)),
    };
    return db_pool_execute(db, &statement, err);
}

bool session_host_set_capacity(struct db_pool *db, const char *worker, const char *queue_prefix,
                               uint32_t capacity, struct error *err)
{
    struct db_statement statement = {
        .sql = "INSERT INTO session_hosts AS host VALUES ($1, $2, $3, NULL, true) "
               "ON CONFLICT (worker) DO UPDATE SET capacity = $3, missed_at = NULL "
               "WHERE host.capacity <> $3 OR host.missed_at IS NOT NULL",
        DB_VALUES(db_text(worker), db_text(queue_prefix), db_int(capacity)),
    };
    return db_pool_execute(db, &statement, err);
}

bool session_owners_prune(struct db_pool *db, const char *worker, uint64_t *paused,
                          struct error *err)
{
    struct db_statement statement = {.sql = "SELECT prune_sessions($1)::text",
                                     DB_VALUES(db_text(worker))};
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *paused = rows ? (uint64_t)db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}

static bool find_host(struct db_pool *db, const struct db_statement *statement,
                      struct session_host *host, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, statement, err);
    *host = (struct session_host){0};
    if (rows && db_row_count(rows)) {
        text_format(host->name, sizeof host->name, "%s", db_cell(rows, 0, 0).data);
        host->sessions = (size_t)db_cell_int(rows, 0, 1);
    }
    return rows != NULL;
}

bool session_host_find_available(struct db_pool *db, const struct host_search *search,
                                 struct session_host *host, struct error *err)
{
    struct db_statement statement = {
        .sql =
            "SELECT worker, held::text FROM session_hosts AS host, LATERAL (SELECT count(*) AS held"
            " FROM sessions WHERE worker = host.worker AND state = 'open') AS counted "
            "WHERE worker <> $1 AND queue_prefix = $2 AND worker_is_alive(worker)"
            " AND capacity > held AND (wakes OR $5::bigint = 0) AND ($4::bigint = 0 OR"
            " hashtextextended(worker || $3, 0) > hashtextextended($1 || $3, 0)) "
            "ORDER BY hashtextextended(worker || $3, 0) LIMIT 1",
        DB_VALUES(db_text(search->worker), db_text(search->queue_prefix), db_text(search->key.name),
                  db_int(search->only_later), db_int(search->must_wake)),
    };
    return find_host(db, &statement, host, err);
}

bool session_host_find_to_pause(struct db_pool *db, const struct host_search *search,
                                struct session_host *host, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT worker, capacity::text FROM session_hosts JOIN sessions AS s USING (worker)"
               " LEFT JOIN checkpoints AS c ON c.session_run = s.opened_run AND automatic "
               "WHERE worker <> $1 AND queue_prefix = $2 AND wakes AND capacity > 0"
               " AND state = 'open' AND worker_is_alive(worker) "
               "ORDER BY s.tenant <> $3, length(c.not_kept) > 2, c.taken_at LIMIT 1",
        DB_VALUES(db_text(search->worker), db_text(search->queue_prefix),
                  db_text(search->key.tenant)),
    };
    return find_host(db, &statement, host, err);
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
