#include "audit/directory.h"

static const char *const state_names[] = {"", "open", "expired", "lost"};

static bool execute(struct db_pool *db, const struct db_statement *statement, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, statement, err);
    return rows;
}

bool directory_find(struct db_pool *db, struct session_key key, struct whereabouts *found,
                    struct error *err)
{
    struct db_statement statement = {
        "WITH lost AS (UPDATE sessions SET state = 'lost', changed_at = now()"
        " WHERE tenant = $1 AND name = $2 AND state = 'open' AND worker_is_gone(worker)"
        " RETURNING state) "
        "SELECT coalesce((SELECT state FROM lost), state), worker FROM sessions "
        "WHERE tenant = $1 AND name = $2",
        DB_VALUES(db_text(key.tenant), db_text(key.name)),
        .prepared = true,
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *found = (struct whereabouts){0};
    if (!rows || db_row_count(rows) == 0)
        return rows;
    while (found->state < SESSION_LOST && !span_is(db_cell(rows, 0, 0), state_names[found->state]))
        found->state++;
    text_format(found->worker, sizeof found->worker, "%s", db_cell(rows, 0, 1).data);
    return true;
}

bool directory_open(struct db_pool *db, struct session_key key, const char *worker, int64_t run,
                    uint32_t most, struct error *err)
{
    struct db_statement statement = {
        "SELECT open_session($1, $2, $3, $4, $5)",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_text(worker), db_int(run),
                  db_int(most)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if (span_is(db_cell(rows, 0, 0), "taken"))
        return error_set(err, ERR_CONFLICT, "another worker has just opened the session");
    return span_is(db_cell(rows, 0, 0), "opened") ||
           error_set(err, ERR_TOO_LARGE,
                     "the tenant has %u sessions open, which is its max_sessions; close one", most);
}

bool directory_end(struct db_pool *db, struct session_key key, int64_t run,
                   enum session_state state, struct error *err)
{
    struct db_statement statement = {
        "WITH closed AS (DELETE FROM sessions"
        " WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND $4 = '') "
        "UPDATE sessions SET state = $4, changed_at = now() "
        "WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND $4 <> '' AND state = 'open'",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_int(run), db_text(state_names[state])),
    };
    return execute(db, &statement, err);
}

bool directory_offer(struct db_pool *db, const char *worker, const char *queue_prefix,
                     uint32_t capacity, struct error *err)
{
    struct db_statement statement = {
        "WITH lost AS (UPDATE sessions SET state = 'lost', changed_at = now()"
        "              WHERE state = 'open' AND worker_is_gone(worker)),"
        " old AS (DELETE FROM sessions WHERE state <> 'open' AND changed_at < now() - interval '7 "
        "days'),"
        " gone AS (DELETE FROM session_hosts WHERE worker <> $1 AND worker_is_gone(worker)) "
        "INSERT INTO session_hosts VALUES ($1, $2, $3) "
        "ON CONFLICT (worker) DO UPDATE SET capacity = $3 WHERE session_hosts.capacity <> $3",
        DB_VALUES(db_text(worker), db_text(queue_prefix), db_int(capacity)),
    };
    return execute(db, &statement, err);
}

bool directory_find_host(struct db_pool *db, const char *worker, const char *queue_prefix,
                         char host[WORKER_NAME_SIZE], struct error *err)
{
    struct db_statement statement = {
        "SELECT worker FROM session_hosts AS host "
        "WHERE worker <> $1 AND queue_prefix = $2 AND worker_is_alive(worker) AND capacity >"
        " (SELECT count(*) FROM sessions WHERE worker = host.worker AND state = 'open') "
        "ORDER BY random() LIMIT 1",
        DB_VALUES(db_text(worker), db_text(queue_prefix)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    text_format(host, WORKER_NAME_SIZE, "%s",
                rows && db_row_count(rows) ? db_cell(rows, 0, 0).data : "");
    return rows;
}

struct db_rows *directory_list(struct db_pool *db, const char *worker, struct error *err)
{
    struct db_statement statement = {
        "SELECT tenant, name, opened_run::text FROM sessions WHERE worker = $1 AND state = 'open'",
        DB_VALUES(db_text(worker)),
    };
    return db_pool_query(db, &statement, err);
}
