#include "db/removal.h"

#include <string.h>

#include "db/cursor.h"

enum { BATCH_RUNS = 1000 };

/* Runs `sql`, which takes an array of runs and gives a count, over the chosen runs. */
static bool apply_in_batches(struct db *db, const struct audit_filter *filter, const char *sql,
                             int64_t *count, struct error *err)
{
    AUTO_CURSOR struct cursor cursor = {.db = db, .filter = filter, .oldest_first = true};
    for (size_t size = BATCH_RUNS; size == BATCH_RUNS;) {
        AUTO_BUF struct buf runs = {.max = 32 * (size_t)BATCH_RUNS};
        buf_add_text(&runs, "{");
        for (size = 0; size < BATCH_RUNS; size++) {
            struct record record;
            if (!cursor_next(&cursor, &record, err))
                return false;
            if (!record.fields[RECORD_RUN].data)
                break;
            buf_printf(&runs, "%s%s", size ? "," : "", record.fields[RECORD_RUN].data);
        }
        buf_add_text(&runs, "}");
        struct db_statement statement = {.sql = sql, DB_VALUES(db_text(buf_text(&runs)))};
        AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
        if (!rows)
            return false;
        *count += db_cell_int(rows, 0, 0);
    }
    return true;
}

static bool count_selection(struct db *db, const char *before, const struct audit_filter *filter,
                            const char *after, int64_t *count, struct error *err)
{
    AUTO_QUERY struct query query = query_begin(before);
    query_add_selection(&query, filter);
    query_add(&query, after);
    AUTO_ROWS struct db_rows *rows = query_run(db, &query, err);
    *count = rows ? db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}

bool audit_prune(struct db *db, const struct audit_filter *filter, bool dry_run, int64_t *count,
                 struct error *err)
{
    *count = 0;
    if (dry_run)
        return count_selection(db, "SELECT count(finished_at)::text", filter, "", count, err);
    return apply_in_batches(db, filter,
                            "WITH gone AS (DELETE FROM code_executions"
                            " WHERE run = ANY ($1) AND finished_at IS NOT NULL RETURNING 1) "
                            "SELECT count(*)::text FROM gone",
                            count, err);
}

/* Ids and users' names are each tenant's own, so one in two tenants is probably two things. */
static bool check_tenants(struct db *db, const struct audit_filter *filter, struct error *err)
{
    if (filter->values[FILTER_TENANT].count || filter->values[FILTER_RUN].count)
        return true;
    AUTO_QUERY struct query query =
        query_begin("WITH code_executions AS NOT MATERIALIZED (SELECT * FROM code_executions"
                    " UNION ALL SELECT * FROM pruned_runs_of_checkpoints()"
                    " UNION ALL SELECT * FROM pruned_runs_of_sandboxes()) "
                    "SELECT min(tenant), max(tenant)");
    query_add_selection(&query, filter);
    AUTO_ROWS struct db_rows *rows = query_run(db, &query, err);
    if (!rows)
        return false;
    const char *first = db_cell(rows, 0, 0).data;
    const char *last = db_cell(rows, 0, 1).data;
    if (first && strcmp(first, last) != 0)
        return error_set(
            err, ERR_INVALID,
            "these runs belong to several tenants, such as \"%s\" and \"%s\"; name each "
            "one that you mean with --tenant",
            first, last);
    return true;
}

/* A checkpoint can outlast its session's runs. Those of the runs that are left go by a trigger. */
static bool erase_checkpoints_of_pruned_runs(struct db *db, const struct audit_filter *filter,
                                             struct error *err)
{
    AUTO_QUERY struct query query =
        query_begin("WITH code_executions AS (SELECT * FROM pruned_runs_of_checkpoints()) "
                    "DELETE FROM checkpoints USING (SELECT DISTINCT run");
    query_add_selection(&query, filter);
    query_add(&query, ") AS chosen "
                      "WHERE lineage @> jsonb_build_array(jsonb_build_object('run', chosen.run))");
    AUTO_ROWS struct db_rows *rows = query_run(db, &query, err);
    return rows != NULL;
}

/* Nothing says whose a chunk is before its commit, so all the tenant's go. A checkpoint that is
 * being taken stores its own again. */
static bool release_uncommitted_chunks(struct db *db, const struct audit_filter *filter,
                                       struct error *err)
{
    AUTO_QUERY struct query query =
        query_begin("SELECT release_checkpoint_uploads(tenant, string_agg(decode(hash, 'hex'), ''))"
                    "::text FROM blobs WHERE kind = 'checkpoint' AND kept_until IS NOT NULL"
                    " AND tenant IN (SELECT tenant");
    query_add_selection(&query, filter);
    query_add(&query, ") GROUP BY tenant");
    AUTO_ROWS struct db_rows *rows = query_run(db, &query, err);
    return rows != NULL;
}

/* The metadata of one of E2B's sandboxes can outlast its open. */
static bool erase_metadata_of_pruned_runs(struct db *db, const struct audit_filter *filter,
                                          struct error *err)
{
    int64_t count = 0;
    return count_selection(db,
                           "WITH code_executions AS (SELECT * FROM pruned_runs_of_sandboxes()) "
                           "SELECT count(e2b_clear_metadata(tenant, session)::text)::text"
                           " FROM (SELECT tenant, session",
                           filter, ") AS chosen", &count, err);
}

bool audit_erase(struct db *db, const struct audit_filter *filter, bool dry_run, int64_t *count,
                 struct error *err)
{
    *count = 0;
    if (!check_tenants(db, filter, err))
        return false;
    if (dry_run)
        return count_selection(db,
                               "SELECT count(*)::text FROM unnest(runs_sharing_content(ARRAY("
                               "SELECT run",
                               filter,
                               "))) AS run JOIN code_executions USING (run) "
                               "WHERE erased_at IS NULL",
                               count, err);
    return apply_in_batches(db, filter, "SELECT erase_runs($1)::text", count, err) &&
           erase_checkpoints_of_pruned_runs(db, filter, err) &&
           release_uncommitted_chunks(db, filter, err) &&
           erase_metadata_of_pruned_runs(db, filter, err);
}

bool audit_keeps_open(struct db_pool *db, int64_t run, bool *is_kept, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT EXISTS (SELECT FROM code_executions AS own"
               " LEFT JOIN code_executions AS origin ON origin.run = own.from_session_run"
               " WHERE own.run = $1 AND own.erased_at IS NULL AND origin.erased_at IS NULL)::text",
        DB_VALUES(db_int(run))};
    return db_pool_query_bool(db, &statement, is_kept, err);
}
