#include "db/audit_write.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "db/job_content.h"

enum { PREVIEW_BYTES = 200 };

/* What is shown of a job in lists. */
struct job_summary {
    char code_hash[SHA256_HEX_SIZE];
    struct buf code_preview;
};

static struct buf preview(struct span bytes)
{
    struct buf text = {.max = (size_t)3 * PREVIEW_BYTES};
    utf8_add_repaired(&text, utf8_head(bytes, PREVIEW_BYTES));
    return text;
}

static struct job_summary summarise(const struct job *job)
{
    struct job_summary summary = {.code_preview = preview(job->sent_code)};
    job_code_hash(job, summary.code_hash);
    return summary;
}

static void job_summary_release(struct job_summary *summary)
{
    buf_free(&summary->code_preview);
}
#define AUTO_SUMMARY __attribute__((cleanup(job_summary_release)))

/* The first nine parameters of both a claim and a refusal. */
#define SUMMARY_VALUES(request, summary, content)                                                  \
    db_text((request)->job->tenant), db_text((request)->job->id), db_text((request)->worker),      \
        db_text((request)->job->language ? (request)->job->language->name : NULL),                 \
        db_text((request)->job->user_id), db_text((request)->job->agent_id),                       \
        db_text((summary).code_hash[0] ? (summary).code_hash : NULL),                              \
        db_text((request)->message.data ? (summary).code_preview.data : NULL), (content)->job

#define SESSION_VALUES(job)                                                                        \
    db_text((job)->session ? op_name((job)->op) : NULL), db_text((job)->session)

#define SCORING_VALUES(request)                                                                    \
    db_text((request)->job->task), db_text((request)->job->batch),                                 \
        int_or_null((request)->is_rejudged, (request)->replay_of)

static struct db_value int_or_null(int64_t value, bool present)
{
    return present ? db_int(value) : db_text(NULL);
}

static struct buf encode_limits(const struct limits *limits)
{
    struct buf json = {.max = KIB};
    json_open_object(&json, NULL);
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        if (limits_get(limits, limit) > 0)
            json_put_double(&json, limit->name, limits_get(limits, limit));
    json_close_object(&json);
    return json;
}

static enum claim_outcome outcome_named(struct span name)
{
    static const char *const names[] = {
        [CLAIM_GRANTED] = "claimed",
        [CLAIM_CANCELLED] = "cancelled",
        [CLAIM_STORED] = "stored",
        [CLAIM_BUSY] = "busy",
    };
    for (enum claim_outcome outcome = CLAIM_GRANTED; outcome < CLAIM_CONFLICT; outcome++)
        if (span_is(name, names[outcome]))
            return outcome;
    return CLAIM_CONFLICT;
}

static struct db_rows *add_claim(struct db_pool *db, const void *context,
                                 const struct job_content *content, struct error *err)
{
    const struct claim_request *request = context;
    const struct job *job = request->job;
    AUTO_SUMMARY struct job_summary summary = summarise(job);
    AUTO_BUF struct buf limits = encode_limits(&job->limits);
    struct db_statement statement = {
        .sql =
            "SELECT outcome, the_run::text, stored, keep_job_content(the_run, $1, $17, $18)::text "
            "FROM claim_job($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,"
            " $19, $20, $21)",
        DB_VALUES(SUMMARY_VALUES(request, summary, content), db_text(job->fingerprint),
                  db_int(request->delivery), db_text(buf_text(&limits)),
                  int_or_null(request->replay_of, request->replay_of), SESSION_VALUES(job),
                  int_or_null(request->session_run, request->session_run), content->list,
                  content->sent, SCORING_VALUES(request)),
        .prepared = true,
    };
    return db_pool_query(db, &statement, err);
}

bool audit_claim(struct db_pool *db, const struct claim_request *request, struct claim *claim,
                 struct buf *stored, struct error *err)
{
    AUTO_ROWS struct db_rows *rows =
        job_content_store(db, request->job, request->message, add_claim, request, err);
    if (!rows)
        return false;
    *claim = (struct claim){.outcome = outcome_named(db_cell(rows, 0, 0)),
                            .run = db_cell_int(rows, 0, 1)};
    struct span result = db_cell(rows, 0, 2);
    if (result.len)
        result_encode_duplicate(result, stored);
    return true;
}

/* The result's member of that name, as text. Only a graded job's is searched. */
static struct db_value grade_member(const struct job *job, struct span encoded, const char *name,
                                    struct arena *arena)
{
    struct span value = job->graded ? json_get(encoded, name) : (struct span){0};
    return db_text(value.data ? arena_copy(arena, value) : NULL);
}

bool audit_finish(struct db_pool *db, int64_t run, uint64_t session_changes, const struct job *job,
                  const struct result *result, struct span encoded, struct error *err)
{
    const struct execution *execution = &result->execution;
    const struct usage *usage = &execution->usage;
    AUTO_BUF struct buf out = preview(buf_span(&execution->streams[STREAM_STDOUT].head));
    AUTO_BUF struct buf errors = preview(buf_span(&execution->streams[STREAM_STDERR].head));
    AUTO_ARENA struct arena arena = {0};
    /* Matching the new status too makes it safe to repeat. What was erased stays erased. */
    struct db_statement statement = {
        .sql = "UPDATE code_executions SET status = $2, holds_id = $3, finished_at = now(),"
               " image = $4, exit_code = $5, error_code = $6, wall_ms = $7, cpu_ms = $8,"
               " memory_peak_kb = $9, verdict = $13, passed = $14, score = $15,"
               " session_changes = $16, restored = $17, woke_from = $18,"
               " stdout_preview = CASE WHEN erased_at IS NULL THEN $10 END,"
               " stderr_preview = CASE WHEN erased_at IS NULL THEN $11 END,"
               " result = CASE WHEN erased_at IS NULL THEN $12::bytea END "
               "WHERE run = $1 AND status NOT IN ('abandoned', 'interrupted')",
        DB_VALUES(
            db_int(run), db_text(status_name(result->status)),
            db_int(status_is_final(result->status)), db_text(*result->image ? result->image : NULL),
            int_or_null(execution->exit_code, result_has_exit_code(result)),
            db_text(result->error_code), int_or_null(usage_ms(usage->wall_us), execution->ran),
            int_or_null(usage_ms(usage->cpu_us), execution->ran),
            int_or_null((int64_t)usage->memory_peak_kb, execution->ran), db_text(out.data),
            db_text(errors.data), db_bytes(encoded),
            db_text(verdict_name(result_verdict(result, job))),
            grade_member(job, encoded, "passed", &arena),
            grade_member(job, encoded, "score", &arena),
            int_or_null((int64_t)session_changes, session_changes),
            db_text(result->restored.len ? arena_copy(&arena, result->restored) : NULL),
            db_text(result->woke_from)),
        .prepared = true,
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if (db_rows_changed(rows) != 1)
        return error_set(err, ERR_CONFLICT, "another worker has taken the job over");
    return true;
}

bool audit_interrupt(struct db_pool *db, int64_t run, uint64_t session_changes, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE code_executions SET status = 'interrupted', holds_id = false,"
               " finished_at = now(), session_changes = $2 "
               "WHERE run = $1 AND finished_at IS NULL",
        DB_VALUES(db_int(run), int_or_null((int64_t)session_changes, session_changes)),
    };
    return db_pool_execute(db, &statement, err);
}

bool audit_suspend_step(struct db_pool *db, int64_t run, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE code_executions SET session_changes = 0 "
               "WHERE run = $1 AND finished_at IS NULL",
        DB_VALUES(db_int(run)),
    };
    return db_pool_execute(db, &statement, err);
}

bool audit_resume_step(struct db_pool *db, int64_t run, int64_t session_run, struct error *err)
{
    struct db_statement statement = {.sql = "SELECT resume_step_claim($1, $2)::text",
                                     DB_VALUES(db_int(run), db_int(session_run))};
    bool is_own = false;
    return db_pool_query_bool(db, &statement, &is_own, err) &&
           (is_own || error_set(err, ERR_CONFLICT, "another worker has taken the session over"));
}

bool audit_add_cpu(struct db_pool *db, int64_t run, uint64_t cpu_us, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE code_executions SET cpu_ms = coalesce(cpu_ms, 0) + $2 WHERE run = $1",
        DB_VALUES(db_int(run), db_int((int64_t)usage_ms(cpu_us))),
    };
    return db_pool_execute(db, &statement, err);
}

struct refused_run {
    const struct claim_request *request;
    const struct result *result;
    struct span encoded;
};

static struct db_rows *add_refusal(struct db_pool *db, const void *context,
                                   const struct job_content *content, struct error *err)
{
    const struct refused_run *run = context;
    const struct claim_request *request = run->request;
    const struct result *result = run->result;
    AUTO_SUMMARY struct job_summary summary = summarise(request->job);
    struct db_statement statement = {
        .sql = "INSERT INTO code_executions (tenant, id, worker, language, user_id, agent_id,"
               " code_hash, code_preview, job, status, error_code, result, replay_of, op, session,"
               " task, batch, rejudged, worker_fills_scoring, holds_id, finished_at) "
               "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,"
               " $18, $19, $20, true, false, now())"
               " RETURNING keep_job_content(run, $1, $16, $17)::text",
        DB_VALUES(SUMMARY_VALUES(request, summary, content), db_text(status_name(result->status)),
                  db_text(result->error_code), db_bytes(run->encoded),
                  int_or_null(request->replay_of, request->replay_of), SESSION_VALUES(request->job),
                  content->list, content->sent, SCORING_VALUES(request)),
    };
    return db_pool_query(db, &statement, err);
}

bool audit_refusal(struct db_pool *db, const struct claim_request *request,
                   const struct result *result, struct span encoded, struct error *err)
{
    struct refused_run run = {.request = request, .result = result, .encoded = encoded};
    AUTO_ROWS struct db_rows *rows =
        job_content_store(db, request->job, request->message, add_refusal, &run, err);
    return rows != NULL;
}

bool audit_count_deaths(struct db_pool *db, const struct job *job, bool by_id, int64_t *deaths,
                        struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT count(*)::text FROM code_executions "
               "WHERE status IN ('running', 'abandoned') AND tenant = $1 AND fingerprint = $2"
               " AND ($3::text IS NULL OR id = $3)"
               " AND CASE WHEN status = 'running' THEN NOT worker_is_alive(worker) ELSE true END",
        DB_VALUES(db_text(job->tenant), db_text(job->fingerprint), db_text(by_id ? job->id : NULL)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *deaths = rows ? db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}

bool audit_count_refusals(struct db_pool *db, const struct job *job, int64_t *refusals,
                          struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT count(*)::text FROM code_executions "
               "WHERE id = $1 AND tenant = $2 AND NOT holds_id AND error_code IS NOT NULL",
        DB_VALUES(db_text(job->id), db_text(job->tenant)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *refusals = rows ? db_cell_int(rows, 0, 0) : 0;
    return rows != NULL;
}

bool audit_inherit_context(struct db_pool *db, struct job *step, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT e.user_id, e.agent_id FROM sessions AS s JOIN code_executions AS e"
               " ON e.run = s.opened_run WHERE s.tenant = $1 AND s.name = $2",
        DB_VALUES(db_text(step->tenant), db_text(step->session)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (rows && db_row_count(rows))
        job_inherit_context(step, db_cell(rows, 0, 0).data, db_cell(rows, 0, 1).data);
    return rows != NULL;
}

bool audit_cancel(struct db *db, const char *tenant, const char *id, char state[32],
                  struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH holder AS (SELECT status FROM code_executions"
               "                WHERE tenant = $1 AND id = $2 AND holds_id),"
               " noted AS (INSERT INTO cancellations (tenant, id) SELECT $1, $2"
               "           WHERE NOT EXISTS (SELECT FROM holder WHERE status <> 'running')"
               "           ON CONFLICT DO NOTHING) "
               "SELECT coalesce((SELECT status FROM holder), '')",
        DB_VALUES(db_text(tenant), db_text(id)),
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    if (rows)
        text_format(state, 32, "%s", db_cell(rows, 0, 0).data);
    return rows != NULL;
}

bool audit_probe(struct db_pool *db, struct error *err)
{
    struct db_statement statement = {.sql = "UPDATE code_executions SET status = '' WHERE false"};
    return db_pool_execute(db, &statement, err);
}
