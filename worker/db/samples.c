#include "db/samples.h"

#include "common/clock.h"
#include "common/log.h"

/* A task has a row for each way in which its samples ended. */
enum { MAX_ROWS = 4 * MAX_SCORED_TASKS };
enum { COLUMN_TASK, COLUMN_STATUS, COLUMN_VERDICT, COLUMN_PASSED, COLUMN_COUNT, COLUMN_CHANGED };
enum { BACKFILL_PAUSE_MS = 20, QUIET_BACKFILL_MS = 2000 };

/* Of a job's attempts, the one that holds its id counts, or else the latest. */
static struct query with_samples(const struct sample_selection *selection)
{
    struct query query = query_begin("WITH samples AS (SELECT DISTINCT ON (tenant, id)"
                                     " run, task, status, verdict, passed, erased_at");
    query_add_selection(&query, selection->filter);
    if (selection->only_with_task)
        query_add(&query, " AND task IS NOT NULL");
    query_add(&query, " AND replay_of IS NULL AND error_code IS DISTINCT FROM 'invalid_replay'"
                      " AND session IS NULL ORDER BY tenant, id, holds_id DESC, run DESC) ");
    return query;
}

static struct query samples_query(const struct sample_selection *selection)
{
    struct query query = with_samples(selection);
    query_add(&query,
              "SELECT task, CASE WHEN erased_at IS NULL THEN counted.status END,"
              " CASE WHEN counted.verdict = 'checker_error' THEN counted.verdict END,"
              " counted.passed::text, count(*)::text,"
              " count(*) FILTER (WHERE coalesce(first.passed, first.status = 'ok')"
              "  <> coalesce(latest.passed, latest.status = 'ok')"
              "  OR (first.verdict = 'checker_error') <> (latest.verdict = 'checker_error'))::text "
              "FROM samples AS first LEFT JOIN LATERAL ("
              " SELECT status, verdict, passed FROM code_executions"
              " WHERE replay_of = first.run AND rejudged AND holds_id"
              " AND status NOT IN ('running', 'cancelled')"
              " ORDER BY run + 0 DESC LIMIT 1" /* Keeps the planner off the index of all runs. */
              ") AS latest ON true, LATERAL (");
    if (selection->rejudged)
        query_add(&query, "SELECT coalesce(latest.status, first.status) AS status,"
                          " coalesce(latest.verdict, first.verdict) AS verdict,"
                          " coalesce(latest.passed, first.passed) AS passed");
    else
        query_add(&query, "SELECT first.status, first.verdict, first.passed");
    query_add_value(&query, ") AS counted GROUP BY 1, 2, 3, 4 LIMIT ", db_int(MAX_ROWS));
    return query;
}

static enum sample_outcome outcome_in_row(const struct db_rows *rows, size_t row)
{
    const char *status = db_cell(rows, row, COLUMN_STATUS).data;
    struct span passed = db_cell(rows, row, COLUMN_PASSED);
    struct result_view result = {
        .verdict = verdict_parse(db_cell(rows, row, COLUMN_VERDICT).data),
        .graded = passed.data != NULL,
        .passed = span_is(passed, "true"),
    };
    if (!status)
        return SAMPLE_ERASED;
    return status_parse(status, &result.status) ? sample_outcome_of(&result) : SAMPLE_UNFINISHED;
}

bool audit_count_samples(struct db *db, const struct sample_selection *selection,
                         struct scores *scores, uint64_t *changed, struct error *err)
{
    AUTO_QUERY struct query query = samples_query(selection);
    AUTO_ROWS struct db_rows *rows = query_run(db, &query, err);
    if (!rows)
        return false;
    if (db_row_count(rows) == MAX_ROWS)
        return error_set(err, ERR_TOO_LARGE,
                         "the samples name too many tasks; score fewer at a time");
    *changed = 0;
    for (size_t row = 0; row < db_row_count(rows); row++) {
        enum sample_outcome outcome = outcome_in_row(rows, row);
        if (!scores_add(scores, db_cell(rows, row, COLUMN_TASK).data, outcome,
                        (uint64_t)db_cell_int(rows, row, COLUMN_COUNT), err))
            return false;
        if (outcome != SAMPLE_ERASED)
            *changed += (uint64_t)db_cell_int(rows, row, COLUMN_CHANGED);
    }
    return true;
}

struct db_rows *audit_count_endings(struct db *db, const struct audit_filter *filter,
                                    struct error *err)
{
    AUTO_QUERY struct query query = with_samples(&(struct sample_selection){.filter = filter});
    query_add(&query, "SELECT status, verdict, count(*)::text FROM samples"
                      " GROUP BY GROUPING SETS (status, verdict) ORDER BY count(*) DESC, 1, 2");
    return query_run(db, &query, err);
}

bool scoring_backfill_advance(struct db_pool *db, bool *more, struct error *err)
{
    struct db_statement statement = {.sql = "SELECT backfill_scoring()::text"};
    return db_pool_query_bool(db, &statement, more, err);
}

bool scoring_backfill_is_done(struct db *db, bool *done, struct error *err)
{
    int64_t rows = 0;
    bool ok = db_query_number(db, "SELECT count(*)::text FROM scoring_backfill", &rows, err);
    *done = ok && rows == 0;
    return ok;
}

bool scoring_backfill_finish(struct db *db, struct error *err)
{
    int64_t quiet_until_ms = clock_ms() + QUIET_BACKFILL_MS;
    for (bool warned = false;; clock_sleep_ms(BACKFILL_PAUSE_MS)) {
        int64_t more = 0;
        if (!db_query_number(db, "SELECT backfill_scoring()::int::text", &more, err))
            return error_wrap(err, "the workers are still indexing the runs from before the "
                                   "upgrade, and this connection cannot help; try again later");
        if (!more)
            return true;
        if (!warned && !clock_left_ms(quiet_until_ms)) {
            log_warn("indexing the runs from before the upgrade by batch, task and verdict; this "
                     "is done once");
            warned = true;
        }
    }
}
