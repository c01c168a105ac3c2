#include "db/mcp_sessions.h"

#define WAIT_FOR_FIRST_CALL "interval '7 days'"
/* Of a row `s` of sessions. One whose worker has just died counts until a step finds that out. */
#define IS_ALIVE "(s.state = 'open' OR (s.state = 'paused' AND s.expires_at > now()))"
#define IS_TENANTS_SANDBOX "s.tenant = $1 AND s.name LIKE '" MCP_NAME_PREFIX "%' AND " IS_ALIVE
/* $1 to $3 are a caller. One that is in its first step has been used until infinity. */
#define WITH_LEFT_SANDBOXES                                                                        \
    "WITH left_sandboxes AS (SELECT s.name, s.state, coalesce(used_at, s.changed_at) AS used_at,"  \
    " (user_id, agent_id) IS NOT DISTINCT FROM ($2::text, $3::text) AS is_callers,"                \
    " count(*) OVER (PARTITION BY user_id, agent_id) AS callers_count"                             \
    " FROM sessions AS s JOIN code_executions AS opening ON opening.run = s.opened_run, LATERAL (" \
    "  SELECT count(*) AS steps, max(coalesce(finished_at, 'infinity')) AS used_at FROM ("         \
    "   SELECT finished_at FROM code_executions WHERE session_run = s.opened_run"                  \
    "   AND op NOT IN ('session.open', 'session.pause') AND status <> 'abandoned'"                 \
    "   ORDER BY run LIMIT 2) AS first) AS counted"                                                \
    " WHERE " IS_TENANTS_SANDBOX " AND steps < 2) "
/* Of a row `c` of mcp_calls. */
#define HAS_FINISHED                                                                               \
    "EXISTS (SELECT FROM code_executions AS e"                                                     \
    " WHERE e.tenant = c.tenant AND e.id = c.job_id AND holds_id AND finished_at IS NOT NULL)"

bool mcp_session_begin(struct db_pool *db, const struct mcp_session *session, uint32_t max_age_s,
                       struct error *err)
{
    struct db_statement statement = {
        .sql =
            "WITH expired AS (DELETE FROM mcp_sessions WHERE (tenant, name) IN ("
            " SELECT tenant, name FROM mcp_sessions WHERE began_at < now() - " WAIT_FOR_FIRST_CALL
            " - $4::bigint * interval '1 second'"
            " ORDER BY began_at LIMIT 100 FOR UPDATE SKIP LOCKED)) "
            "INSERT INTO mcp_sessions (tenant, name, agent) VALUES ($1, $2, $3) "
            "ON CONFLICT DO NOTHING",
        DB_VALUES(db_text(session->key.tenant), db_text(session->key.name), db_text(session->agent),
                  db_int(max_age_s)),
    };
    return db_pool_execute(db, &statement, err);
}

bool mcp_session_find(struct db_pool *db, struct mcp_session *session, struct arena *arena,
                      struct error *err)
{
    enum { AGENT, HAS_SANDBOX };
    struct db_statement statement = {
        .sql = "SELECT agent, has_sandbox::text FROM mcp_sessions "
               "WHERE tenant = $1 AND name = $2 AND CASE WHEN has_sandbox THEN EXISTS ("
               " SELECT FROM sessions AS s WHERE s.tenant = $1 AND s.name = $2 AND " IS_ALIVE ")"
               " ELSE began_at > now() - " WAIT_FOR_FIRST_CALL " END",
        DB_VALUES(db_text(session->key.tenant), db_text(session->key.name)),
        .prepared = true,
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    session->is_known = rows && db_row_count(rows);
    if (!session->is_known)
        return rows != NULL;
    struct span agent = db_cell(rows, 0, AGENT);
    session->agent = agent.data ? arena_copy(arena, agent) : NULL;
    session->has_sandbox = span_is(db_cell(rows, 0, HAS_SANDBOX), "true");
    return true;
}

bool mcp_session_note_sandbox(struct db_pool *db, struct mcp_session *session, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE mcp_sessions SET has_sandbox = true WHERE tenant = $1 AND name = $2",
        DB_VALUES(db_text(session->key.tenant), db_text(session->key.name)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    session->is_known = rows && db_rows_changed(rows);
    session->has_sandbox = true;
    return rows != NULL;
}

struct db_rows *mcp_session_end(struct db_pool *db, struct session_key key, struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH ended AS (DELETE FROM mcp_sessions WHERE tenant = $1 AND name = $2) "
               "SELECT job_id FROM mcp_calls AS c "
               "WHERE tenant = $1 AND name = $2 AND NOT " HAS_FINISHED,
        DB_VALUES(db_text(key.tenant), db_text(key.name)),
    };
    return db_pool_query(db, &statement, err);
}

bool mcp_session_note_call(struct db_pool *db, struct session_key key, const char *request,
                           const char *job_id, struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH finished AS (DELETE FROM mcp_calls WHERE (tenant, name, job_id) IN ("
               " SELECT tenant, name, job_id FROM mcp_calls AS c WHERE tenant = $1 AND name = $2"
               " AND " HAS_FINISHED " FOR UPDATE SKIP LOCKED)) "
               "INSERT INTO mcp_calls (tenant, name, request, job_id) "
               "SELECT tenant, name, $3, $4 FROM mcp_sessions WHERE tenant = $1 AND name = $2 "
               "FOR KEY SHARE ON CONFLICT DO NOTHING",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_text(request), db_text(job_id)),
    };
    return db_pool_execute(db, &statement, err);
}

struct db_rows *mcp_session_cancel_request(struct db_pool *db, struct session_key key,
                                           const char *request, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE mcp_calls AS c SET is_cancelled = true "
               "WHERE tenant = $1 AND name = $2 AND request = $3 AND NOT " HAS_FINISHED
               " RETURNING job_id",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_text(request)),
    };
    return db_pool_query(db, &statement, err);
}

bool mcp_session_has_cancelled(struct db_pool *db, struct session_key key, const char *job_id,
                               bool *has, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT EXISTS (SELECT FROM mcp_calls"
               " WHERE tenant = $1 AND name = $2 AND job_id = $3 AND is_cancelled)::text",
        DB_VALUES(db_text(key.tenant), db_text(key.name), db_text(job_id)),
    };
    return db_pool_query_bool(db, &statement, has, err);
}

bool mcp_sandbox_has_existed(struct db_pool *db, struct session_key key, bool *has,
                             struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT EXISTS (SELECT FROM code_executions"
               " WHERE session = $2 AND tenant = $1 AND session_run IS NOT NULL)::text",
        DB_VALUES(db_text(key.tenant), db_text(key.name)),
    };
    return db_pool_query_bool(db, &statement, has, err);
}

static bool query_count(struct db_pool *db, const struct db_statement *statement, int64_t *count,
                        struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, statement, err);
    *count = rows ? db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}

bool mcp_sandboxes_count(struct db_pool *db, const char *tenant, int64_t *count, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT count(*)::text FROM sessions AS s WHERE " IS_TENANTS_SANDBOX,
        DB_VALUES(db_text(tenant)),
    };
    return query_count(db, &statement, count, err);
}

bool mcp_sandboxes_count_left(struct db_pool *db, struct mcp_caller caller, int64_t *count,
                              struct error *err)
{
    struct db_statement statement = {
        .sql = WITH_LEFT_SANDBOXES "SELECT count(*)::text FROM left_sandboxes WHERE is_callers",
        DB_VALUES(db_text(caller.tenant), db_text(caller.user), db_text(caller.agent)),
    };
    return query_count(db, &statement, count, err);
}

struct db_rows *mcp_sandboxes_find_left(struct db_pool *db,
                                        const struct left_sandbox_search *search, struct error *err)
{
    const struct mcp_caller *caller = &search->caller;
    struct db_statement statement = {
        .sql = WITH_LEFT_SANDBOXES
        "SELECT name FROM left_sandboxes WHERE CASE WHEN $4::boolean THEN is_callers"
        " ELSE callers_count = (SELECT greatest(max(callers_count), 2) FROM left_sandboxes) END "
        "AND (state = 'open' OR NOT $5::boolean) "
        "AND used_at <= now() - $6::bigint * interval '1 second' ORDER BY used_at LIMIT $7::bigint",
        DB_VALUES(db_text(caller->tenant), db_text(caller->user), db_text(caller->agent),
                  db_int(search->only_callers), db_int(search->only_in_worker),
                  db_int(search->idle_s), db_int(search->most)),
    };
    return db_pool_query(db, &statement, err);
}
