#include "daemon/outbox.h"

#include <stdlib.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/outgoing.h"
#include "job/result.h"

/* A direct address of a node that is not running makes RabbitMQ 3 drop the connection. A letter
 * that was on its way then travels alone from then on, and is given up after this many losses. */
enum { MAX_LOSSES = 4 };
enum { PROBE_EVERY_MS = 1000 };

TAILQ_HEAD(letters, letter);

struct outbox {
    struct worker *worker;
    struct broker *broker;
    struct letters unconfirmed, unsent; /* The thread's own, in order. */
    _Atomic size_t output_bytes, alert_bytes;
    size_t max_message_bytes; /* The broker's, once it has refused a message. Until then 0. */
    int64_t next_probe_ms;
    int bell;
    pthread_mutex_t mutex; /* For `posted`, and for changing `broker`. */
    struct letters posted;
};

struct outbox *outbox_open(struct worker *worker, struct error *err)
{
    struct broker *broker = broker_connect(worker->config, "sandq worker: results", err);
    if (!broker)
        return NULL;
    struct outbox *outbox = must_alloc(sizeof *outbox);
    *outbox =
        (struct outbox){worker, broker, .bell = bell_create(), .mutex = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&outbox->unconfirmed);
    TAILQ_INIT(&outbox->unsent);
    TAILQ_INIT(&outbox->posted);
    worker->publisher = PUBLISHER_READY;
    return outbox;
}

static void collect_posted(struct outbox *outbox)
{
    bell_clear(outbox->bell);
    HOLD(&outbox->mutex);
    TAILQ_CONCAT(&outbox->unsent, &outbox->posted, link);
}

static void discard(struct outbox *outbox, struct letter *letter)
{
    if (letter->kind == LETTER_OUTPUT)
        outbox->output_bytes -= letter_size(letter);
    if (letter->kind == LETTER_ALERT)
        outbox->alert_bytes -= letter_size(letter);
    letter_free(letter);
}

void outbox_close(struct outbox *outbox)
{
    if (!outbox)
        return;
    collect_posted(outbox);
    for (struct letter *letter = TAILQ_FIRST(&outbox->unsent); letter;
         letter = TAILQ_NEXT(letter, link))
        if (letter->kind == LETTER_ALERT)
            drops_note(&outbox->worker->drops, DROP_EXCHANGE_ALERT, "the worker is stopping");
    TAILQ_CONCAT(&outbox->unsent, &outbox->unconfirmed, link);
    for (struct letter *letter = TAILQ_FIRST(&outbox->unsent), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        discard(outbox, letter);
    }
    broker_close(outbox->broker);
    fd_release(&outbox->bell);
    free(outbox);
}

void outbox_post_letter(struct outbox *outbox, struct letter *letter)
{
    HOLD(&outbox->mutex);
    TAILQ_INSERT_TAIL(&outbox->posted, letter, link);
    bell_ring(outbox->bell);
}

void outbox_post(struct outbox *outbox, struct task *task, bool dead)
{
    task->stage_began_us = clock_us();
    outbox_post_letter(outbox, letter_for_task(task, dead ? LETTER_DEAD : LETTER_RESULT));
}

bool outbox_post_output(struct outbox *outbox, struct task *task, struct span body)
{
    if (!task_has_reply_address(task) || (task->feed && task->feed->muted))
        return false;
    struct letter *letter = letter_for_output(task, body);
    outbox->output_bytes += letter_size(letter);
    if (outbox->output_bytes > OUTPUT_BYTES_IN_ALL ||
        letter->feed->queued_bytes > OUTPUT_BYTES_PER_JOB) {
        discard(outbox, letter);
        drops_note(&outbox->worker->drops, DROP_OUTPUT, "too much of it waits for the broker");
        return false;
    }
    outbox_post_letter(outbox, letter);
    return true;
}

void outbox_post_alert(struct outbox *outbox, const char *routing_key, struct span body)
{
    struct letter *letter = letter_for_alert(routing_key, body);
    outbox->alert_bytes += letter_size(letter);
    if (outbox->alert_bytes <= ALERT_BYTES_IN_ALL) {
        outbox_post_letter(outbox, letter);
        return;
    }
    discard(outbox, letter);
    drops_note(&outbox->worker->drops, DROP_EXCHANGE_ALERT, "too many wait for the broker");
}

void outbox_interrupt(struct outbox *outbox)
{
    HOLD(&outbox->mutex);
    if (outbox->broker)
        broker_interrupt(outbox->broker);
}

/* Returns the one that it had. */
static struct broker *swap_broker(struct outbox *outbox, struct broker *broker)
{
    HOLD(&outbox->mutex);
    struct broker *old = outbox->broker;
    outbox->broker = broker;
    outbox->worker->publisher = broker ? PUBLISHER_READY : PUBLISHER_DISCONNECTED;
    outbox->next_probe_ms = 0;
    return old;
}

static bool may_send(const struct outbox *outbox, const struct letter *letter)
{
    const struct letter *ahead = TAILQ_FIRST(&outbox->unconfirmed);
    return !ahead || (!ahead->losses && !letter->losses);
}

static enum drop drop_of(const struct letter *letter)
{
    if (letter->kind == LETTER_DEAD)
        return DROP_DEAD_JOB;
    if (letter->kind == LETTER_RESULT)
        return task_has_reply_address(letter->task) ? DROP_REPLY : DROP_RESULT;
    return letter->feed ? DROP_OUTPUT : DROP_EXCHANGE_ALERT;
}

static void report(struct outbox *outbox, const struct letter *letter, const char *problem)
{
    log_set_id(letter->task ? letter->task->ticket.job.id : NULL);
    drops_note(&outbox->worker->drops, drop_of(letter), problem);
    log_set_id(NULL);
}

/* Ends an unconfirmed letter's journey. `problem` is NULL if it arrived. */
static void conclude(struct outbox *outbox, struct letter *letter, const char *problem)
{
    struct task *task = letter->task;
    if (problem)
        report(outbox, letter, problem);
    if (letter->kind == LETTER_DEAD) {
        outbox_post_letter(outbox, letter_for_task(task, LETTER_RESULT));
    } else if (letter->kind == LETTER_RESULT) {
        stats_end_stage(&outbox->worker->pipeline.stats, STAGE_REPLY, &task->stage_began_us);
        inbox_finish(outbox->worker->inbox, task);
    }
    TAILQ_REMOVE(&outbox->unconfirmed, letter, link);
    discard(outbox, letter);
}

/* A client that got nothing would wait for ever, so it gets an error that says where to look. */
static void replace_if_too_large(struct outbox *outbox, struct letter *letter)
{
    size_t most = outbox->max_message_bytes;
    if (letter->kind != LETTER_RESULT || !most || letter->task->ticket.reply.len <= most)
        return;
    struct ticket *ticket = &letter->task->ticket;
    struct result error = result_create(&ticket->job, outbox->worker->name, MIB);
    result_fail(&error, STATUS_SYSTEM_ERROR, "result_too_large",
                "the job ran, but its result has %zu bytes, and the broker takes at most %zu. Read "
                "it with `sandq audit show`, or have the operator raise the broker's "
                "max_message_size to queue.max_message_mb",
                ticket->reply.len, most);
    report(outbox, letter,
           "it is above the broker's max_message_size, so an error takes its place");
    buf_free(&ticket->reply);
    ticket->reply.max = MIB;
    result_encode(&error, &ticket->job, &ticket->reply);
    result_free(&error);
}

static bool send_letter(struct outbox *outbox, struct letter *letter, struct error *err)
{
    if (letter->feed && letter->feed->muted) {
        discard(outbox, letter);
        return true;
    }
    TAILQ_INSERT_TAIL(&outbox->unconfirmed, letter, link);
    if (broker_would_fail_on(outbox->broker, letter_reply_address(letter))) {
        if (letter->feed)
            letter->feed->muted = true;
        conclude(outbox, letter, "its reply_to is a malformed direct address");
        return true;
    }
    replace_if_too_large(outbox, letter);
    outbox->worker->publishing_since_ms = clock_ms();
    bool sent = letter_publish(letter, outbox->broker, outbox->worker->config, err);
    outbox->worker->publishing_since_ms = 0;
    return sent;
}

static bool send_letters(struct outbox *outbox, struct error *err)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->unsent), *next;
         letter && may_send(outbox, letter); letter = next) {
        next = TAILQ_NEXT(letter, link);
        TAILQ_REMOVE(&outbox->unsent, letter, link);
        if (!send_letter(outbox, letter, err))
            return false;
    }
    return true;
}

/* The broker tells only a connection that publishes that it blocks publishers. So the worker sends
 * itself an empty message now and then, which it ignores. */
static bool probe_for_block(struct outbox *outbox, struct error *err)
{
    bool blocked = broker_is_blocked(outbox->broker);
    outbox->worker->publisher = blocked ? PUBLISHER_BLOCKED : PUBLISHER_READY;
    if (blocked || !TAILQ_EMPTY(&outbox->unconfirmed) || clock_ms() < outbox->next_probe_ms)
        return true;
    outbox->next_probe_ms = clock_ms() + PROBE_EVERY_MS;
    char own_queue[NAME_SIZE];
    worker_copy_peer_queue(outbox->worker, own_queue);
    struct publication probe = {.routing_key = own_queue, .transient = true};
    uint64_t number = 0;
    return broker_publish(outbox->broker, &probe, &number, err);
}

static bool handle_return(struct outbox *outbox, struct message *message, struct error *err)
{
    buf_free(&message->body);
    /* Failing before the confirmation is read has the letter sent again. */
    if (topology_owns_queue(outbox->worker->config, message->routing_key))
        return error_set(err, ERR_NOT_FOUND, "%s had been deleted", message->routing_key);
    char problem[2 * NAME_SIZE];
    text_format(problem, sizeof problem, "the reply queue \"%s\" is not there",
                message->routing_key);
    log_set_id(message->message_id);
    drops_note(&outbox->worker->drops, DROP_REPLY, problem);
    log_set_id(NULL);
    return true;
}

static void handle_confirmation(struct outbox *outbox, const struct broker_event *event)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->unconfirmed), *next;
         letter && letter->number <= event->tag; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (letter->number != event->tag && !event->and_earlier)
            continue;
        if (letter->feed)
            letter->feed->proven = true;
        conclude(outbox, letter,
                 event->type == EVENT_REFUSED
                     ? "the broker refused it, as it does when the queue is full"
                     : NULL);
    }
}

/* Returns true once the worker is stopping. */
static bool serve(struct outbox *outbox, struct error *err)
{
    while (!worker_is_stopping(outbox->worker)) {
        collect_posted(outbox);
        struct broker_event event;
        if (!send_letters(outbox, err) || !probe_for_block(outbox, err) ||
            !broker_poll(outbox->broker, &event, err))
            return false;
        if (event.type == EVENT_NONE)
            broker_wait(outbox->broker, outbox->bell, BROKER_POLL_MS);
        else if (event.type != EVENT_RETURNED)
            handle_confirmation(outbox, &event);
        else if (!handle_return(outbox, &event.message, err))
            return false;
    }
    return true;
}

/* Puts what was on its way back in line, except output, which is never sent twice. */
static void count_losses(struct outbox *outbox)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->unconfirmed), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        struct feed *feed = letter->feed;
        if (feed && !feed->proven && broker_is_direct_address(feed->reply_to))
            feed->muted = true;
        if (feed || ++letter->losses == MAX_LOSSES)
            conclude(outbox, letter, "the connection broke whenever it was sent");
    }
    TAILQ_CONCAT(&outbox->unconfirmed, &outbox->unsent, link);
    TAILQ_CONCAT(&outbox->unsent, &outbox->unconfirmed, link);
}

/* Returns false if the worker stops first. */
static bool reconnect(struct outbox *outbox, bool redeclare)
{
    struct error err = {0};
    for (int64_t pause_ms = 0;; pause_ms = clock_backoff_ms(pause_ms)) {
        broker_close(swap_broker(outbox, NULL));
        if (worker_pause(outbox->worker, pause_ms))
            return false;
        swap_broker(outbox, broker_connect(outbox->worker->config, "sandq worker: results", &err));
        if (outbox->broker && (!redeclare || topology_declare(outbox->broker, &err)))
            return true;
        /* Other clients' replies must not wait for a queue that cannot be declared. */
        redeclare = redeclare && !outbox->broker;
    }
}

void *outbox_thread(void *argument)
{
    struct outbox *outbox = argument;
    struct error err = {0};
    while (!serve(outbox, &err) && !worker_is_stopping(outbox->worker)) {
        log_warn("lost the connection for results: %s", err.message);
        /* Any other loss may be a restart, which is how the limit is raised. */
        outbox->max_message_bytes = broker_exceeded_size(outbox->broker);
        count_losses(outbox);
        if (!reconnect(outbox, err.code == ERR_NOT_FOUND))
            break;
    }
    return NULL;
}
