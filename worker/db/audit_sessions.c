#include "db/audit_sessions.h"

struct db_rows *audit_list_lineage(struct db *db, int64_t session_run, bool uses_checkpoints,
                                   struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH RECURSIVE part (run, last_run, changes) AS ("
               " SELECT $1::bigint, 0::bigint, 0::bigint UNION ALL"
               " SELECT from_session_run, from_last_run, coalesce(from_changes, 1::bigint << 62)"
               " FROM part JOIN code_executions AS e USING (run)"
               " WHERE from_session_run < run AND status = 'ok' AND erased_at IS NULL"
               " AND NOT ($2::integer = 1"
               "  AND EXISTS (SELECT FROM checkpoints WHERE id = e.from_checkpoint))) "
               "SELECT run::text, last_run::text, changes::text,"
               " (SELECT first_pruned_run FROM code_executions AS e"
               "  WHERE e.run = part.run)::text "
               "FROM part ORDER BY part.run",
        DB_VALUES(db_int(session_run), db_int(uses_checkpoints)),
    };
    return db_query(db, &statement, err);
}

struct session_part session_part_in_row(const struct db_rows *rows, size_t row)
{
    enum { RUN, LAST_RUN, CHANGES, FIRST_PRUNED_RUN };
    struct session_part part = {
        .session_run = db_cell_int(rows, row, RUN),
        .last_run = db_cell_int(rows, row, LAST_RUN),
        .changes = db_cell_int(rows, row, CHANGES),
        .first_pruned_run = db_cell_int(rows, row, FIRST_PRUNED_RUN),
    };
    if (part.last_run && part.first_pruned_run > part.last_run)
        part.first_pruned_run = 0;
    return part;
}

#define IS_VOID                                                                                    \
    "CASE WHEN status IN ('interrupted', 'system_error') THEN EXISTS ("                            \
    " SELECT FROM code_executions AS other WHERE other.session_run = $1 AND CASE"                  \
    "  WHEN other.run < e.run"                                                                     \
    "  THEN other.finished_at <= e.started_at AND other.session_changes >= e.session_changes"      \
    "  ELSE other.run > e.run AND e.status = 'interrupted' AND other.fingerprint = e.fingerprint"  \
    " END) ELSE session_changes IS NOT DISTINCT FROM 0 END"

#define IS_SIDE_STEP                                                                               \
    "op NOT IN ('run', 'session.open', 'session.close', 'session.pause', 'session.snapshot')"

#define OVERLAPS                                                                                   \
    "CASE WHEN op = 'run' THEN started_at < max(finished_at)"                                      \
    "  FILTER (WHERE " IS_SIDE_STEP " AND op_may_change_session(op))"                              \
    "  OVER (ORDER BY finished_at)"                                                                \
    " ELSE " IS_SIDE_STEP " AND finished_at > min(started_at)"                                     \
    "  FILTER (WHERE op = 'run' AND finished_at IS NOT NULL) OVER (ORDER BY finished_at DESC) END"

#define IS_INPUT "op IN ('process.write', 'process.kill')"

/* A read may be recorded before the write or the kill that woke it, but must come after that. */
#define ENDED_AT                                                                                   \
    "CASE WHEN op = 'process.read' AND finished_at IS NOT NULL THEN greatest(finished_at,"         \
    "  max(finished_at) FILTER (WHERE " IS_INPUT ")"                                               \
    "  OVER (ORDER BY CASE WHEN " IS_INPUT " THEN started_at ELSE finished_at END))"               \
    " ELSE finished_at END"

/* Steps that were sent together may be claimed in one order and run in another. One that had been
 * claimed, but was still waiting when a checkpoint was taken, ends with a higher count than that.
 */
struct db_rows *audit_list_steps(struct db *db, const struct session_part *part, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT run::text, (" IS_VOID ")::text, (" OVERLAPS ")::text "
               "FROM code_executions AS e WHERE session_run = $1"
               " AND ($2::bigint = 0 OR run = $1"
               "  OR (run <= $2 AND coalesce(session_changes, 0) <= $3)) "
               "ORDER BY run <> $1, " ENDED_AT ", op = 'process.read', finished_at, e.run",
        DB_VALUES(db_int(part->session_run), db_int(part->last_run), db_int(part->changes)),
    };
    return db_query(db, &statement, err);
}

struct listed_step listed_step_in_row(const struct db_rows *rows, size_t row)
{
    return (struct listed_step){
        .run = db_cell_int(rows, row, 0),
        .is_void = span_is(db_cell(rows, row, 1), "true"),
        .overlaps = span_is(db_cell(rows, row, 2), "true"),
    };
}

bool audit_find_opening(struct db *db, const char *tenant, const char *session, int64_t *run,
                        struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT opened_run::text FROM sessions WHERE tenant = $1 AND name = $2",
        DB_VALUES(db_text(tenant), db_text(session)),
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    *run = rows && db_row_count(rows) ? db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}

bool audit_find_next_install(struct db_pool *db, int64_t session_run, int64_t run, int64_t *found,
                             struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT run::text FROM code_executions AS e WHERE session_run = $1 AND run >= $2"
               " AND position('\"dependencies\":{\"resolved\":'::bytea IN result) > 0 "
               "ORDER BY e.run LIMIT 1",
        DB_VALUES(db_int(session_run), db_int(run)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *found = rows && db_row_count(rows) ? db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}
