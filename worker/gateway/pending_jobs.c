#include "gateway/pending_jobs.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json_write.h"
#include "common/log.h"
#include "gateway/broker_thread.h"
#include "gateway/canceller.h"
#include "gateway/db_threads.h"
#include "gateway/replies.h"
#include "gateway/request_checks.h"
#include "gateway/routes.h"

/* Most streams end sooner than NOTE_AFTER_MS, and so cost the gateway no database write. */
enum { NOTE_AFTER_MS = 200, NOTE_PATIENCE_MS = 2000 };
enum { COMMENT_EVERY_MS = 15000, PAD_EVERY_MS = 3000 };
enum { MAX_RESENDS = 3, FIRST_RESEND_PAUSE_MS = 2000, NO_ROOM_PAUSE_MS = 5000 };
enum { SHORTEST_RENOTE_MS = 1000, LONGEST_RENOTE_MS = 30000, RENOTE_FOR_MS = 1800000 };

struct ticket {
    struct tickets *tickets;
    uint64_t tag;
    struct request *request; /* NULL once it is answered, or its client has left. */
    struct ticket_order order;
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
struct tickets {
    struct gateway *gateway;
    uint64_t last_tag;
    size_t count, size;
    struct ticket *slots[];
};

struct tickets *tickets_create(struct gateway *gateway)
{
    size_t size = (size_t)2 * gateway->config->gateway.max_waiting;
    struct tickets *tickets = must_alloc(sizeof *tickets + size * sizeof(void *));
    *tickets = (struct tickets){gateway, .size = size};
    return tickets;
}

static struct ticket *find(const struct tickets *tickets, uint64_t tag)
{
    struct ticket *ticket = tickets ? tickets->slots[tag % tickets->size] : NULL;
    return ticket && ticket->tag == tag ? ticket : NULL;
}

static void for_each(struct tickets *tickets, void (*visit)(struct ticket *ticket))
{
    for (size_t i = 0; tickets->count && i < tickets->size; i++)
        if (tickets->slots[i])
            visit(tickets->slots[i]);
}

size_t tickets_count(const struct tickets *tickets)
{
    return tickets ? tickets->count : 0;
}

bool tickets_hold(const struct tickets *tickets, const char *tenant, const char *id)
{
    for (size_t i = 0; tickets->count && i < tickets->size; i++) {
        const struct ticket *ticket = tickets->slots[i];
        if (ticket && strcmp(ticket->id, id) == 0 && strcmp(ticket->tenant, tenant) == 0)
            return true;
    }
    return false;
}

/* Returns the request, if there still is one, for the caller to answer. */
static struct request *detach(struct ticket *ticket)
{
    struct request *request = ticket->request;
    if (request)
        request->ticket = NULL;
    ticket->request = NULL;
    return request;
}

static void close_ticket(struct ticket *ticket)
{
    struct tickets *tickets = ticket->tickets;
    if (ticket->request)
        request_drop(detach(ticket));
    if (ticket->sent)
        relay_forget(tickets->gateway->relay, ticket->tag);
    tickets->gateway->buffered_bytes -= ticket->bytes;
    tickets->slots[ticket->tag % tickets->size] = NULL;
    tickets->count--;
    buf_free(&ticket->order.message);
    free(ticket);
}

void tickets_free(struct tickets *tickets)
{
    if (tickets)
        for_each(tickets, close_ticket);
    free(tickets);
}

static void close_if_settled(struct ticket *ticket)
{
    if (!ticket->request && ticket->accepted &&
        (ticket->note == NOTE_NEEDLESS || ticket->note == NOTE_MADE))
        close_ticket(ticket);
}

/* The message is kept if the job may have to be sent again. */
static void send_job(struct ticket *ticket)
{
    struct buf *kept = &ticket->order.message;
    struct buf message = *kept;
    *kept = (struct buf){0};
    if (ticket->request && ticket->request->pad_at_ms) {
        kept->max = message.len;
        buf_add_span(kept, buf_span(&message));
    }
    relay_submit(ticket->tickets->gateway->relay, ticket->tag, message);
    ticket->sent = true;
    ticket->resend_at_ms = 0;
    ticket->accepted = false;
    ticket->unsafe_ms = clock_ms();
}

/* The workers wait for the database too, so the job is likely to outlast its outage. */
static void note_again_later(struct ticket *ticket)
{
    const struct gateway *gateway = ticket->tickets->gateway;
    int64_t age_ms = clock_ms() - ticket->opened_ms;
    /* Well past the 504, which tells the client to ask by the id. */
    int64_t oldest_ms = (int64_t)gateway->config->gateway.wait_timeout_s * 1000 + RENOTE_FOR_MS;
    if (gateway->draining || age_ms >= oldest_ms)
        return;
    ticket->note = NOTE_DUE;
    ticket->note_due_ms = clock_ms() + MIN(MAX(age_ms / 4, SHORTEST_RENOTE_MS), LONGEST_RENOTE_MS);
}

static void on_noted(void *context, struct errand *errand)
{
    const struct gateway *gateway = context;
    struct ticket *ticket = find(gateway->tickets, errand->letter.tag);
    if (!ticket)
        return;
    ticket->note = NOTE_MADE;
    bool is_rival = !errand->ok && errand->err.code == ERR_CONFLICT;
    bool needs_note = ticket->order.mode == AWAIT_QUEUEING;
    if (!ticket->sent && (is_rival || (needs_note && !errand->ok))) {
        if (ticket->request)
            reply_errand_failed(detach(ticket), errand);
        close_ticket(ticket);
        return;
    }
    if (!ticket->sent && !ticket->resend_at_ms)
        send_job(ticket);
    if (!errand->ok && errand->err.code == ERR_UNAVAILABLE)
        note_again_later(ticket);
    close_if_settled(ticket);
}

static void note(struct ticket *ticket)
{
    struct gateway *gateway = ticket->tickets->gateway;
    struct errand *errand = errand_create(ERRAND_NOTE, ticket->tenant, ticket->id);
    errand->letter.tag = ticket->tag;
    errand->queued_ms = ticket->opened_ms;
    errand->token = ticket->token;
    memcpy(errand->fingerprint, ticket->fingerprint, sizeof errand->fingerprint);
    errand->done = on_noted;
    errand->context = gateway;
    ticket->note = NOTE_UNDER_WAY;
    desk_post(gateway->desk, errand);
}

void ticket_open(struct request *request, const struct ticket_order *order)
{
    struct gateway *gateway = request->gateway;
    struct tickets *tickets = gateway->tickets;
    while (tickets->slots[++tickets->last_tag % tickets->size])
        ;
    struct ticket *ticket = must_alloc(sizeof *ticket);
    *ticket = (struct ticket){tickets,
                              tickets->last_tag,
                              request,
                              *order,
                              request->tenant,
                              .token = (int64_t)(random_u64() >> 1) | 1,
                              .bytes = order->message.len * (request->pad_at_ms ? 2 : 1),
                              .opened_ms = clock_ms()};
    ticket->note_due_ms = ticket->opened_ms + NOTE_AFTER_MS;
    ticket->order.job = NULL;
    text_format(ticket->id, sizeof ticket->id, "%s", order->job->id);
    memcpy(ticket->fingerprint, order->job->fingerprint, sizeof ticket->fingerprint);
    request->ticket = tickets->slots[ticket->tag % tickets->size] = ticket;
    tickets->count++;
    gateway->buffered_bytes += ticket->bytes;

    bool has_database = is_set(gateway->config->database.url);
    if (order->mode == AWAIT_EVENTS && has_database)
        ticket->note = NOTE_DUE;
    /* Noted first, so that the note is older than any result, a 202 is true everywhere, and of two
     * jobs with one id only the first is queued. */
    if (order->mode == AWAIT_QUEUEING || (order->has_clients_id && has_database))
        note(ticket);
    else
        send_job(ticket);
}

static void cancel_and_close(struct ticket *ticket)
{
    canceller_add(ticket->tickets->gateway->canceller, ticket->tenant, ticket->id);
    close_ticket(ticket);
}

void ticket_abandon(struct request *request)
{
    struct ticket *ticket = request->ticket;
    if (!ticket)
        return;
    request_drop(detach(ticket));
    if (ticket->order.ends_with_client)
        cancel_and_close(ticket);
    else
        close_if_settled(ticket);
}

static void on_accepted(struct ticket *ticket)
{
    ticket->accepted = ticket->was_ever_accepted = true;
    struct request *request = ticket->request;
    if (request && ticket->order.mode == AWAIT_QUEUEING) {
        reply_state(detach(ticket), 202, ticket->id, &(struct job_standing){.state = JOB_QUEUED});
        request_add_location(request, ticket->id);
    } else if (request && ticket->order.mode == AWAIT_EVENTS && !request->streaming) {
        request_begin_events(request);
        request_add_location(request, ticket->id);
        ticket->commented_ms = clock_ms();
    }
}

/* A padded answer can no longer tell the client to try again, so the gateway does. A result that
 * has no room waits in the audit, from which the same job fetches it. Returns whether it will. */
static bool plan_resend(struct ticket *ticket, struct span result)
{
    if (!ticket->request || !ticket->request->padded)
        return false;
    if (ticket->resends < MAX_RESENDS && result_is_passing_fault(result))
        ticket->resend_at_ms = clock_ms() + ((int64_t)FIRST_RESEND_PAUSE_MS << ticket->resends++);
    else if (!has_room_for_result(ticket->request, result.len))
        ticket->resend_at_ms = clock_ms() + NO_ROOM_PAUSE_MS;
    else
        return false;
    return true;
}

/* A worker's message may overtake the broker's confirmation, and proves as much. */
static void take_news(struct ticket *ticket, struct mail *news)
{
    on_accepted(ticket);
    struct request *request = ticket->request;
    if (news->kind != NEWS_RESULT) {
        if (news->kind == NEWS_OUTPUT && request && request->streaming)
            request_send_event(request, "output", buf_span(&news->body));
        close_if_settled(ticket);
        return;
    }
    ticket->sent = false; /* The relay has forgotten it by itself. */
    if (plan_resend(ticket, buf_span(&news->body)))
        return;
    if (request && !admit_result(request, ticket->id, news->body.len)) {
        detach(ticket);
    } else if (request && request->streaming) {
        request_end_events(detach(ticket), "result", buf_span(&news->body));
    } else if (request) {
        reply_result(detach(ticket), news->body, ticket->order.on_result);
        news->body = (struct buf){0};
    }
    close_ticket(ticket);
}

static void doubt(struct ticket *ticket)
{
    if (ticket->resend_at_ms)
        return; /* The broker has nothing of it to lose. */
    if (ticket->accepted)
        ticket->unsafe_ms = clock_ms();
    ticket->accepted = false;
}

static void withdraw_note(const struct ticket *ticket)
{
    struct errand *errand = errand_create(ERRAND_WITHDRAW, ticket->tenant, ticket->id);
    errand->token = ticket->token;
    desk_post(ticket->tickets->gateway->desk, errand);
}

/* Some protocols' clients answer a failure with a new job, so the first would only hold it up.
 * Returns whether the ticket was such a client's, and is closed. */
static bool fail_and_cancel(struct ticket *ticket, unsigned status, const char *code,
                            const char *cause)
{
    if (!ticket->request || !ticket->order.ends_with_client ||
        !ticket->request->route->retries_as_new_job)
        return false;
    request_fail(detach(ticket), NULL, status, code, "%s, so the job is cancelled; send it again",
                 cause);
    cancel_and_close(ticket);
    return true;
}

/* A job that the broker never confirmed must not pass for queued. */
static void give_up(struct ticket *ticket)
{
    if (fail_and_cancel(ticket, 503, "broker_unavailable", "the broker is away or full"))
        return;
    if (ticket->note != NOTE_NEEDLESS && !ticket->was_ever_accepted)
        withdraw_note(ticket);
    if (ticket->request)
        request_fail(detach(ticket), ticket->id, 503, "broker_unavailable",
                     "the broker is away or full, and the job may or may not run; send it again "
                     "with this id, and it runs once at most");
    close_ticket(ticket);
}

void tickets_read_news(struct tickets *tickets)
{
    struct gateway *gateway = tickets->gateway;
    for (struct mail *news; (news = mailbox_take(relay_news(gateway->relay))); mail_free(news)) {
        struct ticket *ticket = find(tickets, news->tag);
        if (news->kind == NEWS_BROKER_UP) {
            log_info("connected to the broker");
            gateway->has_broker = true;
        } else if (news->kind == NEWS_BROKER_DOWN || news->kind == NEWS_JOBS_DROPPED) {
            gateway->has_broker = false;
            for_each(tickets, news->kind == NEWS_BROKER_DOWN ? doubt : give_up);
        } else if (ticket) {
            take_news(ticket, news);
        }
    }
}

/* The client learns the id from this answer, so the job must be findable from now on. */
static void dismiss(struct ticket *ticket, unsigned status, const char *code, const char *cause)
{
    if (fail_and_cancel(ticket, status, code, cause))
        return;
    request_fail(detach(ticket), ticket->id, status, code,
                 "%s, but the job may still run; fetch it from /v1/jobs/{id}, or send it again "
                 "with this id",
                 cause);
    if (ticket->note == NOTE_NEEDLESS && *ticket->tickets->gateway->config->database.url)
        ticket->note = NOTE_DUE;
}

static void keep_client_waiting(struct ticket *ticket, int64_t now_ms)
{
    struct request *request = ticket->request;
    if (request->streaming && now_ms - ticket->commented_ms >= COMMENT_EVERY_MS) {
        request_send_comment(request);
        ticket->commented_ms = now_ms;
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

static void dismiss_for_stop(struct ticket *ticket)
{
    if (ticket->request)
        dismiss(ticket, 503, "stopping", "this gateway is stopping");
}

static bool is_due_to_send(const struct ticket *ticket, int64_t now_ms)
{
    if (ticket->resend_at_ms)
        return ticket->request && now_ms >= ticket->resend_at_ms;
    /* A job that is waited for can do without its note, should the database hang. */
    return !ticket->sent && ticket->order.mode != AWAIT_QUEUEING &&
           now_ms - ticket->opened_ms >= NOTE_PATIENCE_MS;
}

/* A request that is padded can no longer be told to try again, so it waits for the broker. */
static bool has_lost_broker(const struct ticket *ticket, int64_t now_ms)
{
    int64_t most_ms = (int64_t)ticket->tickets->gateway->config->gateway.broker_timeout_s * 1000;
    return ticket->sent && !ticket->accepted && now_ms - ticket->unsafe_ms >= most_ms &&
           !(ticket->request && ticket->request->padded);
}

static void review(struct ticket *ticket)
{
    const struct gateway_config *config = &ticket->tickets->gateway->config->gateway;
    int64_t now_ms = clock_ms();
    if (has_lost_broker(ticket, now_ms)) {
        give_up(ticket);
        return;
    }
    if (ticket->request && now_ms - ticket->opened_ms >= (int64_t)config->wait_timeout_s * 1000) {
        dismiss(ticket, 504, "wait_timeout", "no result came within gateway.wait_timeout_s");
        return;
    }
    if (must_leave_unpadded(ticket->request, now_ms)) {
        dismiss_for_stop(ticket);
        return;
    }
    if (is_due_to_send(ticket, now_ms))
        send_job(ticket);
    if (ticket->note == NOTE_DUE && ticket->accepted && now_ms >= ticket->note_due_ms)
        note(ticket);
    if (ticket->request)
        keep_client_waiting(ticket, now_ms);
    close_if_settled(ticket);
}

void tickets_review(struct tickets *tickets)
{
    for_each(tickets, review);
}

void tickets_dismiss_all(struct tickets *tickets)
{
    for_each(tickets, dismiss_for_stop);
}
