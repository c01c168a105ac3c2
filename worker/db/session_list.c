#include "db/session_list.h"

struct db_rows *session_list_query(struct db *db, const char *tenant, bool with_ended,
                                   struct error *err)
{
    /* A session whose worker died is still marked open until something tidies up. */
    struct db_statement statement = {
        "SELECT tenant, name, language, state,"
        " to_char(changed_at AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"'), worker FROM ("
        " SELECT s.tenant, s.name, e.language, s.changed_at, s.worker,"
        "  CASE WHEN s.state = 'open' AND NOT worker_is_alive(s.worker) THEN 'lost'"
        "   ELSE s.state END AS state"
        " FROM sessions s LEFT JOIN code_executions e ON e.run = s.opened_run"
        " WHERE $1::text IS NULL OR s.tenant = $1) known "
        "WHERE state = 'open' OR $2::int = 1 ORDER BY changed_at DESC LIMIT $3",
        DB_VALUES(db_text(tenant), db_int(with_ended), db_int(MAX_SESSIONS_LISTED)),
    };
    return db_query(db, &statement, err);
}
