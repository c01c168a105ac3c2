#include "daemon/outbox.h"

#include <stdlib.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/letter.h"

/* Some reply addresses make the broker drop the connection. A letter that was on its way when
 * that happened travels alone from then on, and is given up after this many losses. */
enum { MAX_LOSSES = 4 };

TAILQ_HEAD(letters, letter);

struct outbox {
    struct worker *worker;
    struct broker *broker;
    struct letters unconfirmed, unsent; /* The thread's own, in order. */
    _Atomic size_t output_bytes, alert_bytes;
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
    return old;
}

static bool may_send(const struct outbox *outbox, const struct letter *letter)
{
    const struct letter *ahead = TAILQ_FIRST(&outbox->unconfirmed);
    return !ahead || (!ahead->losses && !letter->losses);
}

static bool send_letters(struct outbox *outbox, struct error *err)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->unsent), *next;
         letter && may_send(outbox, letter); letter = next) {
        next = TAILQ_NEXT(letter, link);
        TAILQ_REMOVE(&outbox->unsent, letter, link);
        if (letter->feed && letter->feed->muted) {
            discard(outbox, letter);
            continue;
        }
        TAILQ_INSERT_TAIL(&outbox->unconfirmed, letter, link);
        if (!letter_publish(letter, outbox->broker, outbox->worker->config, err))
            return false;
    }
    return true;
}

static void report(struct outbox *outbox, const struct letter *letter, const char *problem)
{
    if (!letter->task) {
        drops_note(&outbox->worker->drops, letter->feed ? DROP_OUTPUT : DROP_EXCHANGE_ALERT,
                   problem);
        return;
    }
    log_set_id(letter->task->ticket.job.id);
    drops_note(&outbox->worker->drops, DROP_REPLY, problem);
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
        conclude(outbox, letter, event->type == EVENT_REFUSED ? "the broker refused it" : NULL);
    }
}

/* Returns true once the worker is stopping. */
static bool serve(struct outbox *outbox, struct error *err)
{
    while (!worker_is_stopping(outbox->worker)) {
        collect_posted(outbox);
        struct broker_event event;
        if (!send_letters(outbox, err) || !broker_poll(outbox->broker, &event, err))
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
        count_losses(outbox);
        if (!reconnect(outbox, err.code == ERR_NOT_FOUND))
            break;
    }
    return NULL;
}
