#include "db/paused_sessions.h"

static bool fail_not_paused(struct error *err)
{
    return error_set(err, ERR_CONFLICT, "the session has just woken or ended");
}

bool paused_session_wake(struct db_pool *db, struct session_key key, int64_t run,
                         int64_t checkpoint_id, const char *worker, int64_t *left_ms,
                         struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE sessions SET state = 'open', worker = $4, changed_at = now() "
               "WHERE tenant = $1 AND name = $2 AND opened_run = $3 AND state = 'paused'"
               " AND expires_at > now() AND EXISTS (SELECT FROM checkpoints WHERE id = $5) "
               "RETURNING floor(extract(epoch FROM ends_at - now()) * 1000)::text",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_int(run), db_text(worker),
                  db_int(checkpoint_id)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if (db_row_count(rows) == 0)
        return fail_not_paused(err);
    *left_ms = db_cell_int(rows, 0, 0);
    return true;
}

/* A step that waits comes here ten times a second, so most calls write nothing. */
bool paused_session_keep(struct db_pool *db, struct session_key key, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE sessions"
               " SET expires_at = least(ends_at, now() + idle_timeout_s * interval '1 second') "
               "WHERE tenant = $1 AND name = $2 AND state = 'paused' AND expires_at > now()"
               " AND expires_at < now() + (idle_timeout_s - 1) * interval '1 second'"
               " AND expires_at < ends_at",
        DB_VALUES(db_text(key.tenant), db_text(key.name)),
        .prepared = true,
    };
    return db_pool_execute(db, &statement, err);
}

bool paused_session_use(struct db_pool *db, struct session_key key, int64_t run, int64_t step_run,
                        bool closes, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT use_paused_session($1, $2, $3, $4, $5::integer = 1)::text",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_int(run), db_int(step_run),
                  db_int(closes)),
    };
    bool was_paused = false;
    return db_pool_query_bool(db, &statement, &was_paused, err) &&
           (was_paused || fail_not_paused(err));
}
