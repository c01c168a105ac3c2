#include "gateway/pending_jobs.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json_write.h"
#include "gateway/pending_jobs_state.h"

/* The table. */

struct pending_jobs *pending_jobs_create(const struct config *config, struct gateway_state *state,
                                         struct broker_thread *broker_thread,
                                         struct db_threads *db_threads, struct canceller *canceller)
{
    /* One place stays free for a step that is sent as the one before it ends. */
    size_t size = (size_t)2 * config->gateway.max_waiting + 1;
    struct pending_jobs *jobs = must_alloc(sizeof *jobs + size * sizeof(void *));
    *jobs = (struct pending_jobs){
        .config = config,
        .state = state,
        .broker_thread = broker_thread,
        .db_threads = db_threads,
        .canceller = canceller,
        .size = size,
    };
    return jobs;
}

void pending_jobs_free(struct pending_jobs *jobs)
{
    free(jobs);
}

static void insert(struct pending_jobs *jobs, struct pending_job *job)
{
    do
        job->tag = ++jobs->last_tag;
    while (jobs->table[job->tag % jobs->size]);
    jobs->table[job->tag % jobs->size] = job;
    jobs->count++;
    jobs->state->buffered_bytes += job->counted_bytes;
}

struct pending_job *pending_jobs_find(const struct pending_jobs *jobs, uint64_t tag)
{
    struct pending_job *job = jobs->table[tag % jobs->size];
    return job && job->tag == tag ? job : NULL;
}

void pending_jobs_for_each(struct pending_jobs *jobs, void (*visit)(struct pending_job *job))
{
    for (size_t i = 0; jobs->count && i < jobs->size; i++)
        if (jobs->table[i])
            visit(jobs->table[i]);
}

size_t pending_jobs_count(const struct pending_jobs *jobs)
{
    return jobs ? jobs->count : 0;
}

bool pending_jobs_have_reserve(const struct pending_jobs *jobs)
{
    return jobs->count + 1 < jobs->size;
}

bool pending_jobs_contain(const struct pending_jobs *jobs, const char *tenant, const char *id)
{
    for (size_t i = 0; jobs->count && i < jobs->size; i++) {
        const struct pending_job *job = jobs->table[i];
        if (job && strcmp(job->id, id) == 0 && strcmp(job->tenant, tenant) == 0)
            return true;
    }
    return false;
}

/* The ways in which a job ends. */

struct request *pending_job_detach(struct pending_job *job)
{
    struct request *request = job->request;
    request->pending_job = NULL;
    job->request = NULL;
    return request;
}

/* Nobody waits for this step, so it is pending only until the broker has it. */
static void send_unawaited(struct pending_jobs *jobs, struct buf step)
{
    json_close_object(&step);
    struct pending_job *job = must_alloc(sizeof *job);
    *job =
        (struct pending_job){.owner = jobs, .tenant = "", .message = step, .added_ms = clock_ms()};
    insert(jobs, job);
    pending_job_send(job);
}

struct buf pending_jobs_begin_step(const char *tenant, const char *op, const char *session)
{
    char id[UUID_SIZE];
    uuid_generate(id);
    struct buf step = {.max = 8 * KIB};
    json_open_object(&step, NULL);
    json_put_text(&step, "id", id);
    json_put_text(&step, "tenant", tenant);
    json_put_text(&step, "op", op);
    json_put_text(&step, "session", session);
    return step;
}

void pending_jobs_send_step(struct pending_jobs *jobs, struct buf step)
{
    if (pending_jobs_have_reserve(jobs))
        send_unawaited(jobs, step);
    else
        buf_free(&step);
}

void pending_jobs_close_session(struct pending_jobs *jobs, const char *tenant, const char *session)
{
    pending_jobs_send_step(jobs, pending_jobs_begin_step(tenant, op_name(OP_CLOSE), session));
}

void pending_jobs_cancel(struct pending_jobs *jobs, const char *tenant, const char *id)
{
    canceller_add(jobs->canceller, tenant, id);
}

void pending_job_disown_session(struct pending_job *job)
{
    free(job->owned_session);
    job->owned_session = NULL;
}

/* A close that overtook the open would leave the session open. */
static bool must_await_opening(const struct pending_job *job)
{
    int64_t most_ms = (int64_t)job->owner->config->gateway.wait_timeout_s * 1000;
    return job->owned_session && job->opens_session && clock_ms() - job->added_ms < most_ms;
}

void pending_job_close(struct pending_job *job)
{
    struct pending_jobs *jobs = job->owner;
    if (job->request)
        request_drop(pending_job_detach(job));
    if (job->sent)
        broker_thread_forget(jobs->broker_thread, job->tag);
    jobs->state->buffered_bytes -= job->counted_bytes;
    jobs->table[job->tag % jobs->size] = NULL;
    jobs->count--;
    if (job->owned_session)
        send_unawaited(jobs,
                       pending_jobs_begin_step(job->tenant, op_name(OP_CLOSE), job->owned_session));
    pending_job_disown_session(job);
    buf_free(&job->message);
    input_feeder_free(&job->feeder);
    free(job);
}

void pending_job_close_if_settled(struct pending_job *job)
{
    if (!job->request && job->accepted && queued_row_is_settled(&job->queued_row) &&
        !must_await_opening(job))
        pending_job_close(job);
}

void pending_job_cancel_and_close(struct pending_job *job)
{
    canceller_add(job->owner->canceller, job->tenant, job->id);
    if (!must_await_opening(job))
        pending_job_close(job);
}

void pending_jobs_drop_all(struct pending_jobs *jobs)
{
    if (!jobs)
        return;
    pending_jobs_for_each(jobs, pending_job_disown_session);
    pending_jobs_for_each(jobs, pending_job_close);
}

void pending_job_abandon(struct request *request)
{
    struct pending_job *job = request->pending_job;
    if (!job)
        return;
    request_drop(pending_job_detach(job));
    if (job->options.ends_with_client)
        pending_job_cancel_and_close(job);
    else
        pending_job_close_if_settled(job);
}

/* Such a client answers a failure with a new job, which this one would only hold up. */
static bool client_retries_as_new_job(const struct pending_job *job)
{
    return job->request && job->options.ends_with_client &&
           (job->request->protocol->retries_as_new_job || job->options.mode == AWAIT_LIVE);
}

void pending_job_fail_and_cancel(struct pending_job *job, unsigned status, const char *code,
                                 const char *cause)
{
    request_fail(pending_job_detach(job), NULL, status, code,
                 "%s, so the job is cancelled; send it again", cause);
    pending_job_cancel_and_close(job);
}

void pending_job_fail_for_lost_broker(struct pending_job *job)
{
    if (client_retries_as_new_job(job)) {
        pending_job_fail_and_cancel(job, 503, "broker_unavailable", "the broker is away or full");
        return;
    }
    /* A job that the broker never confirmed must not pass for queued. */
    if (!job->was_ever_accepted)
        queued_row_withdraw(&job->queued_row, job->owner->db_threads);
    if (job->request)
        request_fail(pending_job_detach(job), job->id, 503, "broker_unavailable",
                     "the broker is away or full, and the job may or may not run; send it again "
                     "with this id, and it runs once at most");
    pending_job_close(job);
}

void pending_job_end_wait(struct pending_job *job, unsigned status, const char *code,
                          const char *cause)
{
    if (client_retries_as_new_job(job)) {
        pending_job_fail_and_cancel(job, status, code, cause);
        return;
    }
    request_fail(pending_job_detach(job), job->id, status, code,
                 "%s, but the job may still run; fetch it from /v1/jobs/{id}, or send it again "
                 "with this id",
                 cause);
    /* The client learns the id from this answer, so the job must be findable from now on. */
    if (is_set(job->owner->config->database.url))
        queued_row_require(&job->queued_row);
}

void pending_job_answer_stopping(struct pending_job *job)
{
    if (job->request)
        pending_job_end_wait(job, 503, "stopping", "this gateway is stopping");
}

void pending_jobs_answer_stopping(struct pending_jobs *jobs)
{
    pending_jobs_for_each(jobs, pending_job_answer_stopping);
}

/* Sending a job. */

void pending_job_send(struct pending_job *job)
{
    struct buf message = job->message;
    job->message = (struct buf){0};
    /* plan_resend needs a copy. */
    if (job->request && job->request->pad_at_ms) {
        job->message.max = message.len;
        buf_add_span(&job->message, buf_span(&message));
    }
    broker_thread_submit(job->owner->broker_thread, job->tag, message);
    job->sent = true;
    job->resend_at_ms = 0;
    job->accepted = false;
    job->unconfirmed_ms = clock_ms();
}

static void on_row_written(void *context, struct db_request *outcome)
{
    struct pending_jobs *jobs = context;
    struct pending_job *job = pending_jobs_find(jobs, outcome->item.tag);
    if (!job)
        return;
    queued_row_end_write(&job->queued_row, outcome, &jobs->config->gateway, !jobs->state->draining);
    bool must_not_send =
        !outcome->ok && (outcome->err.code == ERR_CONFLICT || job->options.needs_row);
    if (!job->sent && must_not_send) {
        if (job->request)
            request_answer_error(pending_job_detach(job),
                                 http_error_of_database(&outcome->err, job->id));
        pending_job_close(job);
        return;
    }
    if (!job->sent && !job->resend_at_ms)
        pending_job_send(job);
    pending_job_close_if_settled(job);
}

void pending_job_write_row(struct pending_job *job)
{
    struct db_request *db_request = queued_row_begin_write(&job->queued_row);
    db_request->item.tag = job->tag;
    if (job->request && job->request->stores_job) {
        db_request->item.body.max = job->message.len;
        buf_add_span(&db_request->item.body, buf_span(&job->message));
        db_request->terms.calls_back = job->request->calls_back;
        db_request->terms.max_waiting = job->request->max_stored;
    }
    db_request->done = on_row_written;
    db_request->context = job->owner;
    db_threads_post(job->owner->db_threads, db_request);
}

void pending_jobs_add(struct pending_jobs *jobs, struct request *request, const struct job *decoded,
                      struct buf message, struct pending_job_options options)
{
    struct pending_job *job = must_alloc(sizeof *job);
    *job = (struct pending_job){
        .owner = jobs,
        .request = request,
        .options = options,
        .tenant = request->tenant,
        .message = message,
        .feeder = input_feeder_create(jobs->config),
        .counted_bytes = message.len * (request->pad_at_ms ? 2 : 1),
        .added_ms = clock_ms(),
    };
    text_format(job->id, sizeof job->id, "%s", decoded->id);
    if (options.handlers->owns_session)
        job->owned_session = must_strdup(decoded->session);
    job->opens_session = decoded->op == OP_OPEN;
    struct job_name name = {.tenant = job->tenant, .id = job->id};
    job->queued_row = queued_row_create(name, decoded->fingerprint, job->added_ms);
    insert(jobs, job);
    request->pending_job = job;

    bool has_database = is_set(jobs->config->database.url);
    if (options.mode == AWAIT_EVENTS && !options.ends_with_client && has_database)
        queued_row_require(&job->queued_row);
    /* The row comes first, so that it is older than any result, a 202 is true everywhere, and of
     * two jobs with one id only the first is queued. */
    if (options.needs_row || (options.has_clients_id && has_database))
        pending_job_write_row(job);
    else if (request->job_delay_ms)
        job->resend_at_ms = job->added_ms + request->job_delay_ms;
    else
        pending_job_send(job);
    request->job_delay_ms = 0;
}
