#include "db/queued.h"

enum { STATUS, RESULT, QUEUED, CANCELLED, DISPLACED, SESSION };

/* Whether the queued_jobs row `q` was withdrawn, or its job has a result. */
#define ROW_IS_SPENT                                                                               \
    " q.senders = '{}' OR"                                                                         \
    " EXISTS (SELECT FROM code_executions WHERE tenant = q.tenant AND id = q.id"                   \
    " AND status NOT IN ('running', 'abandoned', 'interrupted')"                                   \
    " AND (holds_id OR finished_at >= q.queued_at))"

/* Whether the job of the row `q` never ran, because another took its id: one that came over AMQP,
 * which adds no row. */
#define ROW_IS_DISPLACED                                                                           \
    " q.senders <> '{}' AND"                                                                       \
    " EXISTS (SELECT FROM code_executions WHERE tenant = q.tenant AND id = q.id"                   \
    " AND holds_id AND fingerprint <> q.fingerprint) AND"                                          \
    " NOT EXISTS (SELECT FROM code_executions WHERE tenant = q.tenant AND id = q.id"               \
    " AND fingerprint = q.fingerprint AND status NOT IN ('abandoned', 'interrupted')"              \
    " AND finished_at >= q.queued_at)"

/* The row that holds the id decides. Failing that, a result that is not final counts only
 * until the job is sent again, and an attempt that was cut short is back in the queue. */
static const char look_up_sql[] =
    "WITH latest AS (SELECT status, holds_id, finished_at, result, session"
    " FROM code_executions"
    "                WHERE tenant = $1 AND id = $2 ORDER BY holds_id DESC, run DESC LIMIT 1) "
    "SELECT status, result,"
    " (holds_id IS NOT TRUE AND ($3::boolean OR status IN ('abandoned', 'interrupted') OR EXISTS ("
    "     SELECT FROM queued_jobs WHERE tenant = $1 AND id = $2"
    "     AND senders <> '{}' AND queued_at > coalesce(finished_at, '-infinity'))))::text,"
    " EXISTS (SELECT FROM cancellations WHERE tenant = $1 AND id = $2)::text,"
    " EXISTS (SELECT FROM queued_jobs AS q WHERE tenant = $1 AND id = $2"
    "         AND" ROW_IS_DISPLACED ")::text, session "
    "FROM (SELECT) AS one LEFT JOIN latest ON true";

bool queued_look_up(struct db_pool *db, struct job_name name, bool just_queued,
                    struct job_lookup *lookup, struct error *err)
{
    struct db_statement statement = {
        .sql = look_up_sql, DB_VALUES(db_text(name.tenant), db_text(name.id), db_int(just_queued))};
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if (span_is(db_cell(rows, 0, DISPLACED), "true"))
        return error_set(err, ERR_CONFLICT,
                         "a different job took the id \"%s\" while this one was queued; send it "
                         "again with a new id",
                         name.id);
    struct span status = db_cell(rows, 0, STATUS);
    *lookup = (struct job_lookup){.cancel_requested = span_is(db_cell(rows, 0, CANCELLED), "true")};
    text_format(lookup->session, sizeof lookup->session, "%s",
                db_cell(rows, 0, SESSION).data ?: "");
    if (span_is(db_cell(rows, 0, QUEUED), "true")) {
        lookup->state = JOB_QUEUED;
    } else if (span_is(status, "running")) {
        lookup->state = JOB_RUNNING;
    } else if (status.data) {
        lookup->state = JOB_FINISHED;
        lookup->result.max = db_cell(rows, 0, RESULT).len;
        buf_add_span(&lookup->result, db_cell(rows, 0, RESULT));
    }
    return true;
}

bool queued_insert(struct db_pool *db, struct job_name name, const char *fingerprint,
                   int64_t age_ms, int64_t token, struct error *err)
{
    struct db_statement statement = {
        .sql =
            "WITH rival AS (SELECT FROM code_executions"
            "               WHERE tenant = $1 AND id = $2 AND holds_id AND fingerprint <> $3) "
            "INSERT INTO queued_jobs AS q (tenant, id, fingerprint, queued_at, senders) "
            "SELECT $1, $2, $3, now() - $4::bigint * interval '1 millisecond', ARRAY[$5::bigint] "
            "WHERE NOT EXISTS (SELECT FROM rival) "
            "ON CONFLICT (tenant, id) DO UPDATE "
            "SET queued_at = excluded.queued_at, fingerprint = $3,"
            " senders = CASE WHEN" ROW_IS_SPENT " THEN excluded.senders"
            "  WHEN cardinality(q.senders) >= 16 THEN '{0}' ELSE q.senders || $5::bigint END "
            "WHERE coalesce(q.fingerprint, $3) = $3 OR" ROW_IS_SPENT,
        DB_VALUES(db_text(name.tenant), db_text(name.id), db_text(fingerprint), db_int(age_ms),
                  db_int(token)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if (db_rows_changed(rows) != 1)
        return error_set(err, ERR_CONFLICT,
                         "the id \"%s\" belongs to a different job; give this one a new id",
                         name.id);
    return true;
}

bool queued_withdraw(struct db_pool *db, struct job_name name, int64_t token, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE queued_jobs SET senders = array_remove(senders, $3::bigint) "
               "WHERE tenant = $1 AND id = $2",
        DB_VALUES(db_text(name.tenant), db_text(name.id), db_int(token)),
    };
    return db_pool_execute(db, &statement, err);
}

bool queued_prune(struct db_pool *db, struct error *err)
{
    struct db_statement statement = {
        .sql = "DELETE FROM queued_jobs AS q "
               "WHERE queued_at < now() - interval '14 days'"
               " OR ((" ROW_IS_SPENT ") AND NOT (" ROW_IS_DISPLACED "))",
    };
    return db_pool_execute(db, &statement, err);
}
