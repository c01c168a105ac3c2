#include "db/audit_read.h"

#include <stdlib.h>

#include "common/json.h"
#include "common/json_write.h"

static const struct {
    const char *name;
    enum { AS_TEXT, AS_JSON, AS_TIME } form;
} fields[RECORD_FIELD_COUNT] = {
    [RECORD_RUN] = {"run", AS_JSON},
    [RECORD_ID] = {"id", AS_TEXT},
    [RECORD_TENANT] = {"tenant", AS_TEXT},
    [RECORD_ATTEMPT] = {"attempt", AS_JSON},
    [RECORD_STATUS] = {"status", AS_TEXT},
    [RECORD_EXIT_CODE] = {"exit_code", AS_JSON},
    [RECORD_ERROR_CODE] = {"error_code", AS_TEXT},
    [RECORD_VERDICT] = {"verdict", AS_TEXT},
    [RECORD_PASSED] = {"passed", AS_JSON},
    [RECORD_SCORE] = {"score", AS_JSON},
    [RECORD_LANGUAGE] = {"language", AS_TEXT},
    [RECORD_STARTED_AT] = {"started_at", AS_TIME},
    [RECORD_FINISHED_AT] = {"finished_at", AS_TIME},
    [RECORD_WALL_MS] = {"wall_ms", AS_JSON},
    [RECORD_CPU_MS] = {"cpu_ms", AS_JSON},
    [RECORD_MEMORY_PEAK_KB] = {"memory_peak_kb", AS_JSON},
    [RECORD_USER_ID] = {"user_id", AS_TEXT},
    [RECORD_AGENT_ID] = {"agent_id", AS_TEXT},
    [RECORD_TASK] = {"task", AS_TEXT},
    [RECORD_BATCH] = {"batch", AS_TEXT},
    [RECORD_WORKER] = {"worker", AS_TEXT},
    [RECORD_IMAGE] = {"image", AS_TEXT},
    [RECORD_LIMITS] = {"limits", AS_JSON},
    [RECORD_OP] = {"op", AS_TEXT},
    [RECORD_SESSION] = {"session", AS_TEXT},
    [RECORD_SESSION_RUN] = {"session_run", AS_JSON},
    [RECORD_FROM_CHECKPOINT] = {"from_checkpoint", AS_JSON},
    [RECORD_FROM_SESSION_RUN] = {"from_session_run", AS_JSON},
    [RECORD_FROM_LAST_RUN] = {"from_last_run", AS_JSON},
    [RECORD_WOKE_FROM] = {"woke_from", AS_TEXT},
    [RECORD_RESTORED] = {"restored", AS_JSON},
    [RECORD_REPLAY_OF] = {"replay_of", AS_JSON},
    [RECORD_REJUDGED] = {"rejudged", AS_JSON},
    [RECORD_ERASED_AT] = {"erased_at", AS_TIME},
    [RECORD_CODE_HASH] = {"code_hash", AS_TEXT},
    [RECORD_CODE_PREVIEW] = {"code_preview", AS_TEXT},
    [RECORD_STDOUT_PREVIEW] = {"stdout_preview", AS_TEXT},
    [RECORD_STDERR_PREVIEW] = {"stderr_preview", AS_TEXT},
    [RECORD_JOB] = {"job", AS_JSON},
    [RECORD_RESULT] = {"result", AS_JSON},
    [RECORD_BLOBS] = {"blobs", AS_JSON},
};

const char *record_field_name(enum record_field field)
{
    return fields[field].name;
}

int64_t record_int(const struct record *record, enum record_field field)
{
    return strtoll(record->fields[field].data ?: "0", NULL, 10);
}

struct run_place record_place(const struct record *record)
{
    struct run_place place = {.run = record_int(record, RECORD_RUN)};
    text_format(place.time, sizeof place.time, "%s", record->fields[RECORD_STARTED_AT].data);
    return place;
}

enum op record_op(const struct record *record)
{
    enum op op = OP_RUN;
    const char *name = record->fields[RECORD_OP].data;
    if (name && !op_parse(name, &op))
        return OP_COUNT;
    return name && op == OP_RUN ? OP_TURN : op;
}

bool record_opens_fork(const struct record *record)
{
    return record->fields[RECORD_FROM_SESSION_RUN].data;
}

struct span record_object(const struct record *record, enum record_field field)
{
    struct span value = {0};
    struct error ignored = {0};
    bool is_object = record->fields[field].len &&
                     json_check(record->fields[field], &value, &ignored) &&
                     json_type_of(value) == JSON_OBJECT;
    return is_object ? value : (struct span){0};
}

static void put_content(const struct record *record, struct buf *out)
{
    struct span job = record_object(record, RECORD_JOB);
    json_put_raw(out, "job", job);
    if (!job.data && record->fields[RECORD_JOB].data)
        json_put_base64(out, "job_base64", record->fields[RECORD_JOB]);
    json_put_raw(out, "result", record_object(record, RECORD_RESULT));
    if (record->fields[RECORD_BLOBS].data)
        json_put_raw(out, "blobs", record->fields[RECORD_BLOBS]);
}

size_t record_encoded_bound(const struct record *record)
{
    size_t bound = 4 * KIB;
    /* An escape takes six bytes at most. The content is JSON already, or becomes base64. */
    for (size_t i = 0; i < RECORD_FIELD_COUNT; i++)
        bound += record->fields[i].len * (i < RECORD_JOB ? 6 : 2);
    return bound;
}

void record_encode(const struct record *record, bool with_content, struct buf *out)
{
    json_open_object(out, NULL);
    for (size_t i = 0; i < RECORD_JOB; i++) {
        if (fields[i].form == AS_JSON)
            json_put_raw(out, fields[i].name, record->fields[i]);
        else
            json_put_span(out, fields[i].name, record->fields[i]);
    }
    if (with_content)
        put_content(record, out);
    json_close_object(out);
}

void record_select_summary(struct query *query)
{
    for (size_t i = 0; i < RECORD_JOB; i++) {
        if (fields[i].form == AS_TIME)
            buf_printf(&query->sql, RECORD_TIME_SQL("%s") ", ", fields[i].name);
        else
            buf_printf(&query->sql, "%s::text, ", fields[i].name);
    }
}

struct record record_in_row(const struct db_rows *rows, size_t row)
{
    struct record record;
    for (int i = 0; i < RECORD_FIELD_COUNT; i++)
        record.fields[i] = db_cell(rows, row, i);
    return record;
}

static struct query select_run(int64_t run)
{
    struct query query = query_begin("SELECT ");
    record_select_summary(&query);
    query_add(&query, "whole_job(run), result,"
                      " (SELECT json_agg(hash ORDER BY hash)::text FROM run_blobs JOIN blobs"
                      "  ON blobs.id = blob WHERE run_blobs.run = e.run AND kind = 'tenant')");
    query_add_value(&query, " FROM code_executions AS e WHERE run = ", db_int(run));
    return query;
}

static struct record record_if_any(const struct db_rows *rows)
{
    return rows && db_row_count(rows) ? record_in_row(rows, 0) : (struct record){0};
}

bool record_read(struct db *db, int64_t run, struct db_rows **rows, struct record *record,
                 struct error *err)
{
    return record_read_of_tenant(db, NULL, run, rows, record, err);
}

bool record_read_of_tenant(struct db *db, const char *tenant, int64_t run, struct db_rows **rows,
                           struct record *record, struct error *err)
{
    AUTO_QUERY struct query query = select_run(run);
    if (tenant)
        query_add_value(&query, " AND tenant IS NOT DISTINCT FROM ", db_text(tenant));
    db_rows_release(rows);
    *rows = query_run(db, &query, err);
    *record = record_if_any(*rows);
    return *rows != NULL;
}

bool record_read_from_pool(struct db_pool *db, int64_t run, struct db_rows **rows,
                           struct record *record, struct error *err)
{
    AUTO_QUERY struct query query = select_run(run);
    struct db_statement statement = {
        .sql = buf_text(&query.sql), .values = query.values, .count = query.count};
    db_rows_release(rows);
    *rows = db_pool_query(db, &statement, err);
    *record = record_if_any(*rows);
    return *rows != NULL;
}

bool record_find_blob(struct db *db, const char *tenant, int64_t run, const char *hash,
                      int64_t *size, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT size::text FROM blobs JOIN run_blobs ON blob = id"
               " WHERE tenant = $1 AND kind = 'tenant' AND hash = $2 AND state = 'stored'"
               " AND run = $3",
        DB_VALUES(db_text(tenant), db_text(hash), db_int(run)),
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    *size = rows && db_row_count(rows) ? db_cell_int(rows, 0, 0) : -1;
    return rows != NULL;
}
