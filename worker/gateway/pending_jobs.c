#include "gateway/pending_jobs.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json_write.h"
#include "common/log.h"
#include "gateway/broker_thread.h"
#include "gateway/canceller.h"
#include "gateway/db_threads.h"
#include "gateway/http_error.h"
#include "gateway/request_checks.h"
#include "gateway/routes.h"

/* Most streams end sooner than NOTE_AFTER_MS, and so cost the gateway no database write. */
enum { NOTE_AFTER_MS = 200, NOTE_PATIENCE_MS = 2000 };
enum { COMMENT_EVERY_MS = 15000, PAD_EVERY_MS = 3000 };
enum { MAX_RESENDS = 3, FIRST_RESEND_PAUSE_MS = 2000, NO_ROOM_PAUSE_MS = 5000 };
enum { SHORTEST_RENOTE_MS = 1000, LONGEST_RENOTE_MS = 30000, RENOTE_FOR_MS = 1800000 };

struct pending_job {
    struct pending_jobs *pending_jobs;
    uint64_t tag;
    struct request *request; /* NULL once it is answered, or its client has left. */
    struct pending_job_request order;
    const char *tenant;
    char id[MAX_ID_BYTES + 1], fingerprint[SHA256_HEX_SIZE];
    int64_t token; /* Tells its note from those of other requests for the same job. */
    size_t bytes;
    bool sent, accepted, was_ever_accepted;
    unsigned resends;     /* After passing faults. */
    int64_t resend_at_ms; /* 0 unless it pauses before it sends the job again. */
    enum { NOTE_NEEDLESS, NOTE_DUE, NOTE_UNDER_WAY, NOTE_MADE } note;
    int64_t opened_ms, commented_ms, note_due_ms;
    int64_t unsafe_ms; /* Since when the broker has not been known to have the job. */
};

/* A ticket's slot is its tag modulo the size, so that stale news finds another tag or none. */
struct pending_jobs {
    struct gateway *gateway;
    uint64_t last_tag;
    size_t count, size;
    struct pending_job *slots[];
};

struct pending_jobs *pending_jobs_create(struct gateway *gateway)
{
    size_t size = (size_t)2 * gateway->config->gateway.max_waiting;
    struct pending_jobs *pending_jobs = must_alloc(sizeof *pending_jobs + size * sizeof(void *));
    *pending_jobs = (struct pending_jobs){gateway, .size = size};
    return pending_jobs;
}

static struct pending_job *find(const struct pending_jobs *pending_jobs, uint64_t tag)
{
    struct pending_job *pending =
        pending_jobs ? pending_jobs->slots[tag % pending_jobs->size] : NULL;
    return pending && pending->tag == tag ? pending : NULL;
}

static void for_each(struct pending_jobs *pending_jobs, void (*visit)(struct pending_job *pending))
{
    for (size_t i = 0; pending_jobs->count && i < pending_jobs->size; i++)
        if (pending_jobs->slots[i])
            visit(pending_jobs->slots[i]);
}

size_t pending_jobs_count(const struct pending_jobs *pending_jobs)
{
    return pending_jobs ? pending_jobs->count : 0;
}

bool pending_jobs_hold(const struct pending_jobs *pending_jobs, const char *tenant, const char *id)
{
    for (size_t i = 0; pending_jobs->count && i < pending_jobs->size; i++) {
        const struct pending_job *pending = pending_jobs->slots[i];
        if (pending && strcmp(pending->id, id) == 0 && strcmp(pending->tenant, tenant) == 0)
            return true;
    }
    return false;
}

/* Returns the request, if there still is one, for the caller to answer. */
static struct request *detach(struct pending_job *pending)
{
    struct request *request = pending->request;
    if (request)
        request->pending = NULL;
    pending->request = NULL;
    return request;
}

static void close_pending_job(struct pending_job *pending)
{
    struct pending_jobs *pending_jobs = pending->pending_jobs;
    if (pending->request)
        request_drop(detach(pending));
    if (pending->sent)
        broker_thread_forget(pending_jobs->gateway->broker_thread, pending->tag);
    pending_jobs->gateway->buffered_bytes -= pending->bytes;
    pending_jobs->slots[pending->tag % pending_jobs->size] = NULL;
    pending_jobs->count--;
    buf_free(&pending->order.message);
    free(pending);
}

void pending_jobs_free(struct pending_jobs *pending_jobs)
{
    if (pending_jobs)
        for_each(pending_jobs, close_pending_job);
    free(pending_jobs);
}

static void close_if_settled(struct pending_job *pending)
{
    if (!pending->request && pending->accepted &&
        (pending->note == NOTE_NEEDLESS || pending->note == NOTE_MADE))
        close_pending_job(pending);
}

/* The message is kept if the job may have to be sent again. */
static void send_job(struct pending_job *pending)
{
    struct buf *kept = &pending->order.message;
    struct buf message = *kept;
    *kept = (struct buf){0};
    if (pending->request && pending->request->pad_at_ms) {
        kept->max = message.len;
        buf_add_span(kept, buf_span(&message));
    }
    broker_thread_submit(pending->pending_jobs->gateway->broker_thread, pending->tag, message);
    pending->sent = true;
    pending->resend_at_ms = 0;
    pending->accepted = false;
    pending->unsafe_ms = clock_ms();
}

/* The workers wait for the database too, so the job is likely to outlast its outage. */
static void note_again_later(struct pending_job *pending)
{
    const struct gateway *gateway = pending->pending_jobs->gateway;
    int64_t age_ms = clock_ms() - pending->opened_ms;
    /* Well past the 504, which tells the client to ask by the id. */
    int64_t oldest_ms = (int64_t)gateway->config->gateway.wait_timeout_s * 1000 + RENOTE_FOR_MS;
    if (gateway->draining || age_ms >= oldest_ms)
        return;
    pending->note = NOTE_DUE;
    pending->note_due_ms = clock_ms() + MIN(MAX(age_ms / 4, SHORTEST_RENOTE_MS), LONGEST_RENOTE_MS);
}

static void on_noted(void *context, struct db_request *db_request)
{
    const struct gateway *gateway = context;
    struct pending_job *pending = find(gateway->pending_jobs, db_request->item.tag);
    if (!pending)
        return;
    pending->note = NOTE_MADE;
    bool is_rival = !db_request->ok && db_request->err.code == ERR_CONFLICT;
    bool needs_note = pending->order.mode == AWAIT_QUEUEING;
    if (!pending->sent && (is_rival || (needs_note && !db_request->ok))) {
        if (pending->request)
            reply_db_failed(detach(pending), db_request);
        close_pending_job(pending);
        return;
    }
    if (!pending->sent && !pending->resend_at_ms)
        send_job(pending);
    if (!db_request->ok && db_request->err.code == ERR_UNAVAILABLE)
        note_again_later(pending);
    close_if_settled(pending);
}

static void note(struct pending_job *pending)
{
    struct gateway *gateway = pending->pending_jobs->gateway;
    struct db_request *db_request = db_request_create(DB_NOTE, pending->tenant, pending->id);
    db_request->item.tag = pending->tag;
    db_request->queued_ms = pending->opened_ms;
    db_request->token = pending->token;
    memcpy(db_request->fingerprint, pending->fingerprint, sizeof db_request->fingerprint);
    db_request->done = on_noted;
    db_request->context = gateway;
    pending->note = NOTE_UNDER_WAY;
    db_threads_post(gateway->db_threads, db_request);
}

void pending_job_open(struct request *request, const struct pending_job_request *order)
{
    struct gateway *gateway = request->gateway;
    struct pending_jobs *pending_jobs = gateway->pending_jobs;
    while (pending_jobs->slots[++pending_jobs->last_tag % pending_jobs->size])
        ;
    struct pending_job *pending = must_alloc(sizeof *pending);
    *pending = (struct pending_job){pending_jobs,
                                    pending_jobs->last_tag,
                                    request,
                                    *order,
                                    request->tenant,
                                    .token = (int64_t)(random_u64() >> 1) | 1,
                                    .bytes = order->message.len * (request->pad_at_ms ? 2 : 1),
                                    .opened_ms = clock_ms()};
    pending->note_due_ms = pending->opened_ms + NOTE_AFTER_MS;
    pending->order.job = NULL;
    text_format(pending->id, sizeof pending->id, "%s", order->job->id);
    memcpy(pending->fingerprint, order->job->fingerprint, sizeof pending->fingerprint);
    request->pending = pending_jobs->slots[pending->tag % pending_jobs->size] = pending;
    pending_jobs->count++;
    gateway->buffered_bytes += pending->bytes;

    bool has_database = is_set(gateway->config->database.url);
    if (order->mode == AWAIT_EVENTS && has_database)
        pending->note = NOTE_DUE;
    /* Noted first, so that the note is older than any result, a 202 is true everywhere, and of two
     * jobs with one id only the first is queued. */
    if (order->mode == AWAIT_QUEUEING || (order->has_clients_id && has_database))
        note(pending);
    else
        send_job(pending);
}

static void cancel_and_close(struct pending_job *pending)
{
    canceller_add(pending->pending_jobs->gateway->canceller, pending->tenant, pending->id);
    close_pending_job(pending);
}

void pending_job_abandon(struct request *request)
{
    struct pending_job *pending = request->pending;
    if (!pending)
        return;
    request_drop(detach(pending));
    if (pending->order.ends_with_client)
        cancel_and_close(pending);
    else
        close_if_settled(pending);
}

static void on_accepted(struct pending_job *pending)
{
    pending->accepted = pending->was_ever_accepted = true;
    struct request *request = pending->request;
    if (request && pending->order.mode == AWAIT_QUEUEING) {
        reply_state(detach(pending), 202, pending->id, &(struct job_lookup){.state = JOB_QUEUED});
        request_add_location(request, pending->id);
    } else if (request && pending->order.mode == AWAIT_EVENTS && !request->streaming) {
        request_begin_events(request);
        request_add_location(request, pending->id);
        pending->commented_ms = clock_ms();
    }
}

/* A padded answer can no longer tell the client to try again, so the gateway does. A result that
 * has no room waits in the audit, from which the same job fetches it. Returns whether it will. */
static bool plan_resend(struct pending_job *pending, struct span result)
{
    if (!pending->request || !pending->request->padded)
        return false;
    if (pending->resends < MAX_RESENDS && result_is_passing_fault(result))
        pending->resend_at_ms = clock_ms() + ((int64_t)FIRST_RESEND_PAUSE_MS << pending->resends++);
    else if (!has_room_for_result(pending->request, result.len))
        pending->resend_at_ms = clock_ms() + NO_ROOM_PAUSE_MS;
    else
        return false;
    return true;
}

/* A worker's message may overtake the broker's confirmation, and proves as much. */
static void take_news(struct pending_job *pending, struct queue_item *news)
{
    on_accepted(pending);
    struct request *request = pending->request;
    if (news->kind != BROKER_THREAD_RESULT) {
        if (news->kind == BROKER_THREAD_OUTPUT && request && request->streaming)
            request_send_event(request, "output", buf_span(&news->body));
        close_if_settled(pending);
        return;
    }
    pending->sent = false; /* The relay has forgotten it by itself. */
    if (plan_resend(pending, buf_span(&news->body)))
        return;
    if (request && !admit_result(request, pending->id, news->body.len)) {
        detach(pending);
    } else if (request && request->streaming) {
        request_end_events(detach(pending), "result", buf_span(&news->body));
    } else if (request) {
        reply_result(detach(pending), news->body, pending->order.on_result);
        news->body = (struct buf){0};
    }
    close_pending_job(pending);
}

static void doubt(struct pending_job *pending)
{
    if (pending->resend_at_ms)
        return; /* The broker has nothing of it to lose. */
    if (pending->accepted)
        pending->unsafe_ms = clock_ms();
    pending->accepted = false;
}

static void withdraw_note(const struct pending_job *pending)
{
    struct db_request *db_request = db_request_create(DB_WITHDRAW, pending->tenant, pending->id);
    db_request->token = pending->token;
    db_threads_post(pending->pending_jobs->gateway->db_threads, db_request);
}

/* Some protocols' clients answer a failure with a new job, so the first would only hold it up.
 * Returns whether the ticket was such a client's, and is closed. */
static bool fail_and_cancel(struct pending_job *pending, unsigned status, const char *code,
                            const char *cause)
{
    if (!pending->request || !pending->order.ends_with_client ||
        !pending->request->route->retries_as_new_job)
        return false;
    request_fail(detach(pending), NULL, status, code, "%s, so the job is cancelled; send it again",
                 cause);
    cancel_and_close(pending);
    return true;
}

/* A job that the broker never confirmed must not pass for queued. */
static void give_up(struct pending_job *pending)
{
    if (fail_and_cancel(pending, 503, "broker_unavailable", "the broker is away or full"))
        return;
    if (pending->note != NOTE_NEEDLESS && !pending->was_ever_accepted)
        withdraw_note(pending);
    if (pending->request)
        request_fail(detach(pending), pending->id, 503, "broker_unavailable",
                     "the broker is away or full, and the job may or may not run; send it again "
                     "with this id, and it runs once at most");
    close_pending_job(pending);
}

void pending_jobs_read_events(struct pending_jobs *pending_jobs)
{
    struct gateway *gateway = pending_jobs->gateway;
    for (struct queue_item *news;
         (news = thread_queue_take(broker_thread_events(gateway->broker_thread)));
         queue_item_free(news)) {
        struct pending_job *pending = find(pending_jobs, news->tag);
        if (news->kind == BROKER_THREAD_BROKER_UP) {
            log_info("connected to the broker");
            gateway->has_broker = true;
        } else if (news->kind == BROKER_THREAD_BROKER_DOWN ||
                   news->kind == BROKER_THREAD_JOBS_DROPPED) {
            gateway->has_broker = false;
            for_each(pending_jobs, news->kind == BROKER_THREAD_BROKER_DOWN ? doubt : give_up);
        } else if (pending) {
            take_news(pending, news);
        }
    }
}

/* The client learns the id from this answer, so the job must be findable from now on. */
static void dismiss(struct pending_job *pending, unsigned status, const char *code,
                    const char *cause)
{
    if (fail_and_cancel(pending, status, code, cause))
        return;
    request_fail(detach(pending), pending->id, status, code,
                 "%s, but the job may still run; fetch it from /v1/jobs/{id}, or send it again "
                 "with this id",
                 cause);
    if (pending->note == NOTE_NEEDLESS && *pending->pending_jobs->gateway->config->database.url)
        pending->note = NOTE_DUE;
}

static void keep_client_waiting(struct pending_job *pending, int64_t now_ms)
{
    struct request *request = pending->request;
    if (request->streaming && now_ms - pending->commented_ms >= COMMENT_EVERY_MS) {
        request_send_comment(request);
        pending->commented_ms = now_ms;
    } else if (request->pad_at_ms && now_ms >= request->pad_at_ms) {
        request_pad(request);
        request->pad_at_ms = now_ms + PAD_EVERY_MS;
    }
}

/* A gateway that is stopping begins no padding, which would use up the last chance of a 504. */
static bool must_leave_unpadded(const struct request *request, int64_t now_ms)
{
    return request && request->gateway->draining && !request->padded && request->pad_at_ms &&
           now_ms >= request->pad_at_ms;
}

static void dismiss_for_stop(struct pending_job *pending)
{
    if (pending->request)
        dismiss(pending, 503, "stopping", "this gateway is stopping");
}

static bool is_due_to_send(const struct pending_job *pending, int64_t now_ms)
{
    if (pending->resend_at_ms)
        return pending->request && now_ms >= pending->resend_at_ms;
    /* A job that is waited for can do without its note, should the database hang. */
    return !pending->sent && pending->order.mode != AWAIT_QUEUEING &&
           now_ms - pending->opened_ms >= NOTE_PATIENCE_MS;
}

/* A request that is padded can no longer be told to try again, so it waits for the broker. */
static bool has_lost_broker(const struct pending_job *pending, int64_t now_ms)
{
    int64_t most_ms =
        (int64_t)pending->pending_jobs->gateway->config->gateway.broker_timeout_s * 1000;
    return pending->sent && !pending->accepted && now_ms - pending->unsafe_ms >= most_ms &&
           !(pending->request && pending->request->padded);
}

static void review(struct pending_job *pending)
{
    const struct gateway_config *config = &pending->pending_jobs->gateway->config->gateway;
    int64_t now_ms = clock_ms();
    if (has_lost_broker(pending, now_ms)) {
        give_up(pending);
        return;
    }
    if (pending->request && now_ms - pending->opened_ms >= (int64_t)config->wait_timeout_s * 1000) {
        dismiss(pending, 504, "wait_timeout", "no result came within gateway.wait_timeout_s");
        return;
    }
    if (must_leave_unpadded(pending->request, now_ms)) {
        dismiss_for_stop(pending);
        return;
    }
    if (is_due_to_send(pending, now_ms))
        send_job(pending);
    if (pending->note == NOTE_DUE && pending->accepted && now_ms >= pending->note_due_ms)
        note(pending);
    if (pending->request)
        keep_client_waiting(pending, now_ms);
    close_if_settled(pending);
}

void pending_jobs_review(struct pending_jobs *pending_jobs)
{
    for_each(pending_jobs, review);
}

void pending_jobs_dismiss_all(struct pending_jobs *pending_jobs)
{
    for_each(pending_jobs, dismiss_for_stop);
}
