/* Reads runs from the audit. A record is one row, as it was read. */
#pragma once

#include "db/db_pool.h"
#include "db/filter.h"
#include "job/job.h"

enum record_field {
    RECORD_RUN,
    RECORD_ID,
    RECORD_TENANT,
    RECORD_ATTEMPT,
    RECORD_STATUS,
    RECORD_EXIT_CODE,
    RECORD_ERROR_CODE,
    RECORD_VERDICT,
    RECORD_PASSED,
    RECORD_SCORE,
    RECORD_LANGUAGE,
    RECORD_STARTED_AT,
    RECORD_FINISHED_AT,
    RECORD_WALL_MS,
    RECORD_CPU_MS,
    RECORD_MEMORY_PEAK_KB,
    RECORD_USER_ID,
    RECORD_AGENT_ID,
    RECORD_TASK,
    RECORD_BATCH,
    RECORD_WORKER,
    RECORD_IMAGE,
    RECORD_LIMITS,
    RECORD_OP,
    RECORD_SESSION,
    RECORD_SESSION_RUN,
    RECORD_FROM_CHECKPOINT,
    RECORD_FROM_SESSION_RUN,
    RECORD_FROM_LAST_RUN,
    RECORD_WOKE_FROM,
    RECORD_RESTORED,
    RECORD_REPLAY_OF,
    RECORD_REJUDGED,
    RECORD_ERASED_AT,
    RECORD_CODE_HASH,
    RECORD_CODE_PREVIEW,
    RECORD_STDOUT_PREVIEW,
    RECORD_STDERR_PREVIEW,
    /* The content, which is read only on request. The job is as it was sent, so maybe not JSON. */
    RECORD_JOB,
    RECORD_RESULT,
    RECORD_BLOBS, /* The hashes of those that the job or the result names. Absent if none. */
    RECORD_FIELD_COUNT,
};

/* Borrows from the rows that it was read from. A NUL follows each field; NULL is absent. */
struct record {
    struct span fields[RECORD_FIELD_COUNT];
};

/* Its name in JSON, which is that of its column. */
const char *record_field_name(enum record_field field);
/* 0 if it is absent. */
int64_t record_int(const struct record *record, enum record_field field);
struct run_place record_place(const struct record *record);
/* OP_COUNT if it is no job's, as for session.hosts. */
enum op record_op(const struct record *record);
/* Whether it opened a session from a checkpoint. */
bool record_opens_fork(const struct record *record);
/* The job or the result, checked; absent unless it is a JSON object. */
struct span record_object(const struct record *record, enum record_field field);
/* The most bytes that record_encode adds. */
size_t record_encoded_bound(const struct record *record);
/* Adds one JSON object, with no line break in it. */
void record_encode(const struct record *record, bool with_content, struct buf *out);

/* SQL for a time as a record has it. It keeps its microseconds, so that it can mark a place. */
#define RECORD_TIME_SQL(time)                                                                      \
    "to_char(" time " AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"')"

/* Adds the summary's columns: every field before the content, each followed by a comma. */
void record_select_summary(struct query *query);
/* From a row that starts with the summary's columns, and then the content's. */
struct record record_in_row(const struct db_rows *rows, size_t row);

/* Reads one run, with its content, into *rows, which must be NULL or hold rows to release. If the
 * run has been deleted, every field is absent. */
MUST_CHECK bool record_read(struct db *db, int64_t run, struct db_rows **rows,
                            struct record *record, struct error *err);
/* Another tenant's run counts as deleted. */
MUST_CHECK bool record_read_of_tenant(struct db *db, const char *tenant, int64_t run,
                                      struct db_rows **rows, struct record *record,
                                      struct error *err);
MUST_CHECK bool record_read_from_pool(struct db_pool *db, int64_t run, struct db_rows **rows,
                                      struct record *record, struct error *err);

/* Gives the size of a blob among that run's RECORD_BLOBS, or -1 unless it is the tenant's run and
 * has that blob. */
MUST_CHECK bool record_find_blob(struct db *db, const char *tenant, int64_t run, const char *hash,
                                 int64_t *size, struct error *err);
