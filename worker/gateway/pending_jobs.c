#include "gateway/pending_jobs.h"

#include <stdlib.h>
#include <string.h>

#include "client/input_feeder.h"
#include "common/clock.h"
#include "common/json_write.h"
#include "common/log.h"
#include "gateway/buffer_limit.h"
#include "gateway/queued_row.h"

enum { MAX_ROW_WAIT_MS = 2000 };
enum { MAX_RESENDS = 3, FIRST_RESEND_PAUSE_MS = 2000, BUFFER_FULL_PAUSE_MS = 5000 };

struct pending_job {
    struct pending_jobs *owner;
    uint64_t tag;
    struct request *request; /* NULL once it is answered, or its client has left. */
    struct pending_job_options options;
    const char *tenant;
    char id[MAX_ID_BYTES + 1];
    char *owned_session; /* To be closed when this job is. May be NULL. */
    bool opens_session;
    struct buf message; /* Empty once it is sent, unless it may have to be sent again. */
    size_t counted_bytes;
    struct queued_row queued_row;
    struct input_feeder feeder; /* Of a live job. */
    bool sent, accepted, was_ever_accepted;
    unsigned resends;     /* After transient faults. */
    int64_t resend_at_ms; /* 0 unless it pauses before it is sent again. */
    int64_t added_ms;
    int64_t unconfirmed_ms; /* Since when the broker has not been known to have it. */
};

struct pending_jobs {
    const struct config *config;
    struct gateway_state *state;
    struct broker_thread *broker_thread;
    struct db_threads *db_threads;
    struct canceller *canceller;
    uint64_t last_tag;
    size_t count, size;
    /* A job's index is its tag modulo the size, so that a stale event finds another tag or none. */
    struct pending_job *table[];
};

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

static struct pending_job *find(const struct pending_jobs *jobs, uint64_t tag)
{
    struct pending_job *job = jobs->table[tag % jobs->size];
    return job && job->tag == tag ? job : NULL;
}

static void for_each(struct pending_jobs *jobs, void (*visit)(struct pending_job *job))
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

/* The job must still have its request. Returns that, for the caller to answer. */
static struct request *detach(struct pending_job *job)
{
    struct request *request = job->request;
    request->pending_job = NULL;
    job->request = NULL;
    return request;
}

static void send_job(struct pending_job *job);

/* Nobody waits for this step, so it is pending only until the broker has it. */
static void send_unawaited(struct pending_jobs *jobs, struct buf step)
{
    struct pending_job *job = must_alloc(sizeof *job);
    *job =
        (struct pending_job){.owner = jobs, .tenant = "", .message = step, .added_ms = clock_ms()};
    insert(jobs, job);
    send_job(job);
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
    json_close_object(&step);
    if (pending_jobs_have_reserve(jobs))
        send_unawaited(jobs, step);
    else
        buf_free(&step);
}

static void send_close(struct pending_jobs *jobs, const char *tenant, const char *session)
{
    struct buf step = pending_jobs_begin_step(tenant, op_name(OP_CLOSE), session);
    json_close_object(&step);
    send_unawaited(jobs, step);
}

void pending_jobs_close_session(struct pending_jobs *jobs, const char *tenant, const char *session)
{
    if (pending_jobs_have_reserve(jobs))
        send_close(jobs, tenant, session);
}

void pending_jobs_cancel(struct pending_jobs *jobs, const char *tenant, const char *id)
{
    canceller_add(jobs->canceller, tenant, id);
}

static void disown_session(struct pending_job *job)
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

static void close_job(struct pending_job *job)
{
    struct pending_jobs *jobs = job->owner;
    if (job->request)
        request_drop(detach(job));
    if (job->sent)
        broker_thread_forget(jobs->broker_thread, job->tag);
    jobs->state->buffered_bytes -= job->counted_bytes;
    jobs->table[job->tag % jobs->size] = NULL;
    jobs->count--;
    if (job->owned_session)
        send_close(jobs, job->tenant, job->owned_session);
    disown_session(job);
    buf_free(&job->message);
    input_feeder_free(&job->feeder);
    free(job);
}

static void close_if_settled(struct pending_job *job)
{
    if (!job->request && job->accepted && queued_row_is_settled(&job->queued_row) &&
        !must_await_opening(job))
        close_job(job);
}

static void cancel_and_close(struct pending_job *job)
{
    canceller_add(job->owner->canceller, job->tenant, job->id);
    if (!must_await_opening(job))
        close_job(job);
}

void pending_jobs_drop_all(struct pending_jobs *jobs)
{
    if (!jobs)
        return;
    for_each(jobs, disown_session);
    for_each(jobs, close_job);
}

void pending_job_abandon(struct request *request)
{
    struct pending_job *job = request->pending_job;
    if (!job)
        return;
    request_drop(detach(job));
    if (job->options.ends_with_client)
        cancel_and_close(job);
    else
        close_if_settled(job);
}

/* Such a client answers a failure with a new job, which this one would only hold up. */
static bool client_retries_as_new_job(const struct pending_job *job)
{
    return job->request && job->options.ends_with_client &&
           (job->request->protocol->retries_as_new_job || job->options.mode == AWAIT_LIVE);
}

static void fail_and_cancel(struct pending_job *job, unsigned status, const char *code,
                            const char *cause)
{
    request_fail(detach(job), NULL, status, code, "%s, so the job is cancelled; send it again",
                 cause);
    cancel_and_close(job);
}

static void fail_for_lost_broker(struct pending_job *job)
{
    if (client_retries_as_new_job(job)) {
        fail_and_cancel(job, 503, "broker_unavailable", "the broker is away or full");
        return;
    }
    /* A job that the broker never confirmed must not pass for queued. */
    if (!job->was_ever_accepted)
        queued_row_withdraw(&job->queued_row, job->owner->db_threads);
    if (job->request)
        request_fail(detach(job), job->id, 503, "broker_unavailable",
                     "the broker is away or full, and the job may or may not run; send it again "
                     "with this id, and it runs once at most");
    close_job(job);
}

/* Answers the request with an error, though the job may go on. */
static void end_wait(struct pending_job *job, unsigned status, const char *code, const char *cause)
{
    if (client_retries_as_new_job(job)) {
        fail_and_cancel(job, status, code, cause);
        return;
    }
    request_fail(detach(job), job->id, status, code,
                 "%s, but the job may still run; fetch it from /v1/jobs/{id}, or send it again "
                 "with this id",
                 cause);
    /* The client learns the id from this answer, so the job must be findable from now on. */
    if (is_set(job->owner->config->database.url))
        queued_row_require(&job->queued_row);
}

static void answer_stopping(struct pending_job *job)
{
    if (job->request)
        end_wait(job, 503, "stopping", "this gateway is stopping");
}

void pending_jobs_answer_stopping(struct pending_jobs *jobs)
{
    for_each(jobs, answer_stopping);
}

/* Sending a job. */

static void send_job(struct pending_job *job)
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
    struct pending_job *job = find(jobs, outcome->item.tag);
    if (!job)
        return;
    queued_row_end_write(&job->queued_row, outcome, &jobs->config->gateway, !jobs->state->draining);
    bool must_not_send =
        !outcome->ok && (outcome->err.code == ERR_CONFLICT || job->options.needs_row);
    if (!job->sent && must_not_send) {
        if (job->request)
            request_answer_error(detach(job), http_error_of_database(&outcome->err, job->id));
        close_job(job);
        return;
    }
    if (!job->sent && !job->resend_at_ms)
        send_job(job);
    close_if_settled(job);
}

static void write_row(struct pending_job *job)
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
        write_row(job);
    else if (request->job_delay_ms)
        job->resend_at_ms = job->added_ms + request->job_delay_ms;
    else
        send_job(job);
    request->job_delay_ms = 0;
}

/* A live job. It is cancelled when its client leaves, so it always has its request. */

static void send_due_input(struct pending_job *job)
{
    AUTO_BUF struct buf message = {0};
    while (input_feeder_next(&job->feeder, clock_ms(), &message))
        broker_thread_send_input(job->owner->broker_thread, job->feeder.queue, buf_span(&message));
}

void pending_job_feed(struct request *request, struct input_piece piece)
{
    struct pending_job *job = request->pending_job;
    struct error err = {0};
    if (!input_log_add(&job->feeder.log, piece, &err)) {
        request_answer_error(detach(job), http_error_of_bad_request(&err));
        cancel_and_close(job);
        return;
    }
    job->counted_bytes += piece.bytes.len;
    request->state->buffered_bytes += piece.bytes.len;
    if (buffer_limit_allows_result(request, job->feeder.log.bytes.len))
        send_due_input(job);
    else
        fail_and_cancel(job, 429, "too_many_requests",
                        "the gateway holds as many bytes as gateway.max_buffered_mb allows");
}

static void on_live_output(struct pending_job *job, struct span output)
{
    struct error err = {0};
    if (!input_feeder_note_output(&job->feeder, output, clock_ms(), &err)) {
        fail_and_cancel(job, 503, "input_lost", err.message);
        return;
    }
    job->options.handlers->on_output(job->request, output);
    send_due_input(job);
}

/* What the broker reports. */

static void mark_accepted(struct pending_job *job)
{
    job->accepted = true;
    job->was_ever_accepted = true;
    if (!job->request)
        return;
    if (job->options.mode == AWAIT_QUEUEING)
        job->options.handlers->on_queued(detach(job), job->id);
    else if (job->options.mode == AWAIT_EVENTS && !job->request->is_streaming)
        job->options.handlers->on_stream_start(job->request, job->id);
}

static void mark_unconfirmed(struct pending_job *job)
{
    if (job->options.mode == AWAIT_LIVE) {
        fail_for_lost_broker(job); /* Its events go to a queue that has gone. */
        return;
    }
    if (job->resend_at_ms)
        return; /* The broker has nothing of it to lose. */
    if (job->accepted)
        job->unconfirmed_ms = clock_ms();
    job->accepted = false;
}

/* A padded answer can no longer tell the client to try again, so the gateway does. A result that
 * cannot be held waits in the audit, from which the same job fetches it. Returns whether the job
 * will be sent again. */
static bool plan_resend(struct pending_job *job, const struct result_view *result)
{
    if (!job->request->padded)
        return false;
    if (job->resends < MAX_RESENDS && result_is_transient_fault(result)) {
        job->resend_at_ms = clock_ms() + ((int64_t)FIRST_RESEND_PAUSE_MS << job->resends);
        job->resends++;
        return true;
    }
    if (!buffer_limit_allows_result(job->request, result->json.len)) {
        job->resend_at_ms = clock_ms() + BUFFER_FULL_PAUSE_MS;
        return true;
    }
    return false;
}

static void answer_with_result(struct pending_job *job, const struct result_view *result,
                               struct buf *json)
{
    struct request *request = detach(job);
    if (!buffer_limit_check_result(request, job->id, json->len))
        return;
    bool takes_invalid = request->is_streaming || job->options.handlers->takes_invalid ||
                         (job->owned_session && !job->opens_session);
    struct error err = {0};
    if (job->options.mode == AWAIT_LIVE && !input_feeder_check_result(&job->feeder, result, &err))
        request_fail(request, NULL, 503, "input_lost", "%s; send the job again", err.message);
    else if (result->status == STATUS_INVALID && !takes_invalid)
        request_answer_error(request,
                             http_error_of_invalid_result(result, job->options.is_session_step));
    else
        job->options.handlers->on_result(request, result, json);
    if (request->pending_job)
        disown_session(job); /* The next step has it now. */
}

static void on_result(struct pending_job *job, struct buf *json)
{
    job->sent = false; /* The broker thread has forgotten it by itself. */
    if (job->request) {
        AUTO_ARENA struct arena arena = {0};
        struct result_view result = result_view_decode(buf_span(json), &arena);
        if (plan_resend(job, &result))
            return;
        answer_with_result(job, &result, json);
    }
    close_job(job);
}

static void on_job_event(struct pending_job *job, struct queue_item *event)
{
    /* A worker's message may overtake the broker's confirmation, and proves as much. */
    mark_accepted(job);
    if (event->kind == BROKER_THREAD_RESULT) {
        on_result(job, &event->body);
        return;
    }
    if (event->kind == BROKER_THREAD_OUTPUT && job->options.mode == AWAIT_LIVE) {
        on_live_output(job, buf_span(&event->body));
        return;
    }
    if (event->kind == BROKER_THREAD_OUTPUT && job->request && job->request->is_streaming)
        job->options.handlers->on_output(job->request, buf_span(&event->body));
    close_if_settled(job);
}

static void on_event(struct pending_jobs *jobs, struct queue_item *event)
{
    if (event->kind == BROKER_THREAD_BROKER_UP) {
        log_info("connected to the broker");
        jobs->state->has_broker = true;
    } else if (event->kind == BROKER_THREAD_BROKER_DOWN) {
        jobs->state->has_broker = false;
        for_each(jobs, mark_unconfirmed);
    } else if (event->kind == BROKER_THREAD_JOBS_DROPPED) {
        jobs->state->has_broker = false;
        for_each(jobs, fail_for_lost_broker);
    } else {
        struct pending_job *job = find(jobs, event->tag);
        if (job)
            on_job_event(job, event);
    }
}

void pending_jobs_handle_events(struct pending_jobs *jobs)
{
    for (;;) {
        struct queue_item *event = thread_queue_take(broker_thread_events(jobs->broker_thread));
        if (!event)
            return;
        on_event(jobs, event);
        queue_item_free(event);
    }
}

/* Time limits. */

static bool has_lost_broker(const struct pending_job *job, int64_t now_ms)
{
    /* A request that is padded can no longer be told to try again, so it waits for the broker. */
    if (job->request && job->request->padded)
        return false;
    int64_t most_ms = (int64_t)job->owner->config->gateway.broker_timeout_s * 1000;
    return job->sent && !job->accepted && now_ms - job->unconfirmed_ms >= most_ms;
}

static bool has_waited_too_long(const struct pending_job *job, int64_t now_ms)
{
    int64_t most_ms = (int64_t)job->owner->config->gateway.wait_timeout_s * 1000;
    return job->request && now_ms - job->added_ms >= most_ms;
}

/* A gateway that is stopping begins no padding, which would use up the last chance of a 504. */
static bool must_leave_unpadded(const struct pending_job *job, int64_t now_ms)
{
    return job->owner->state->draining && job->request && !job->request->padded &&
           request_is_due_for_padding(job->request, now_ms);
}

static bool is_due_to_send(const struct pending_job *job, int64_t now_ms)
{
    if (job->resend_at_ms)
        return job->request && now_ms >= job->resend_at_ms;
    /* A job that is waited for can do without its row, should the database hang. */
    return !job->sent && !job->options.needs_row && now_ms - job->added_ms >= MAX_ROW_WAIT_MS;
}

static void tick(struct pending_job *job)
{
    int64_t now_ms = clock_ms();
    if (has_lost_broker(job, now_ms)) {
        fail_for_lost_broker(job);
        return;
    }
    struct error err = {0};
    if (!input_feeder_check_receipts(&job->feeder, now_ms, &err)) {
        fail_and_cancel(job, 503, "input_lost", err.message);
        return;
    }
    if (has_waited_too_long(job, now_ms)) {
        end_wait(job, 504, "wait_timeout", "no result came within gateway.wait_timeout_s");
        return;
    }
    if (must_leave_unpadded(job, now_ms)) {
        answer_stopping(job);
        return;
    }
    if (is_due_to_send(job, now_ms))
        send_job(job);
    if (job->accepted && queued_row_is_due(&job->queued_row, now_ms))
        write_row(job);
    if (job->request)
        request_keep_alive(job->request, now_ms);
    close_if_settled(job);
}

void pending_jobs_tick(struct pending_jobs *jobs)
{
    for_each(jobs, tick);
}
