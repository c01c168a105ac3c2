/* What the broker reports of pending jobs, and the input of those that are live. */
#include "common/clock.h"
#include "common/log.h"
#include "gateway/buffer_limit.h"
#include "gateway/pending_jobs_state.h"

enum { MAX_RESENDS = 3, FIRST_RESEND_PAUSE_MS = 2000, BUFFER_FULL_PAUSE_MS = 5000 };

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
        request_answer_error(pending_job_detach(job), http_error_of_bad_request(&err));
        pending_job_cancel_and_close(job);
        return;
    }
    job->counted_bytes += piece.bytes.len;
    request->state->buffered_bytes += piece.bytes.len;
    if (buffer_limit_allows_result(request, job->feeder.log.bytes.len))
        send_due_input(job);
    else
        pending_job_fail_and_cancel(
            job, 429, "too_many_requests",
            "the gateway holds as many bytes as gateway.max_buffered_mb allows");
}

static void on_live_output(struct pending_job *job, struct span output)
{
    struct error err = {0};
    if (!input_feeder_note_output(&job->feeder, output, clock_ms(), &err)) {
        pending_job_fail_and_cancel(job, 503, "input_lost", err.message);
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
        job->options.handlers->on_queued(pending_job_detach(job), job->id);
    else if (job->options.mode == AWAIT_EVENTS && !job->request->is_streaming)
        job->options.handlers->on_stream_start(job->request, job->id);
}

static void mark_unconfirmed(struct pending_job *job)
{
    if (job->options.mode == AWAIT_LIVE) {
        pending_job_fail_for_lost_broker(job); /* Its events go to a queue that has gone. */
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
    struct request *request = pending_job_detach(job);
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
        pending_job_disown_session(job); /* The next step has it now. */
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
    pending_job_close(job);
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
    pending_job_close_if_settled(job);
}

static void on_event(struct pending_jobs *jobs, struct queue_item *event)
{
    if (event->kind == BROKER_THREAD_BROKER_UP) {
        log_info("connected to the broker");
        jobs->state->has_broker = true;
    } else if (event->kind == BROKER_THREAD_BROKER_DOWN) {
        jobs->state->has_broker = false;
        pending_jobs_for_each(jobs, mark_unconfirmed);
    } else if (event->kind == BROKER_THREAD_JOBS_DROPPED) {
        jobs->state->has_broker = false;
        pending_jobs_for_each(jobs, pending_job_fail_for_lost_broker);
    } else {
        struct pending_job *job = pending_jobs_find(jobs, event->tag);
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
