#include "daemon/outbox.h"

#include <stdlib.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

/* Some reply addresses make the broker drop the connection. A letter that was on its way when
 * that happened travels alone from then on, and is given up after this many losses. */
enum { MAX_LOSSES = 4 };

struct letter {
    TAILQ_ENTRY(letter) link;
    struct task *task;
    bool dead;       /* The job is still to be dead-lettered. */
    uint64_t number; /* 0 until it is sent. */
    int losses;
};
TAILQ_HEAD(letters, letter);

struct outbox {
    struct worker *worker;
    struct broker *broker;
    struct letters open; /* The thread's own, in order. */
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
    TAILQ_INIT(&outbox->open);
    TAILQ_INIT(&outbox->posted);
    return outbox;
}

static void collect_posted(struct outbox *outbox)
{
    bell_clear(outbox->bell);
    HOLD(&outbox->mutex);
    TAILQ_CONCAT(&outbox->open, &outbox->posted, link);
}

void outbox_close(struct outbox *outbox)
{
    if (!outbox)
        return;
    collect_posted(outbox);
    for (struct letter *letter = TAILQ_FIRST(&outbox->open), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        free(letter);
    }
    broker_close(outbox->broker);
    fd_release(&outbox->bell);
    free(outbox);
}

void outbox_post(struct outbox *outbox, struct task *task, bool dead)
{
    struct letter *letter = must_alloc(sizeof *letter);
    *letter = (struct letter){.task = task, .dead = dead};
    task->stage_began_us = clock_us();
    HOLD(&outbox->mutex);
    TAILQ_INSERT_TAIL(&outbox->posted, letter, link);
    bell_ring(outbox->bell);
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

static bool send_letter(struct outbox *outbox, struct letter *letter, struct error *err)
{
    const struct task *task = letter->task;
    bool has_address = *task->message.reply_to && !task->ticket.replies_to_own_queue;
    struct place_name own =
        topology_name(outbox->worker->config, letter->dead ? QUEUE_DEAD : QUEUE_RESULTS);
    struct publication publication = {
        .routing_key = has_address && !letter->dead ? task->message.reply_to : own.text,
        .body = letter->dead ? task->ticket.message : buf_span(&task->ticket.reply),
        .type = letter->dead ? NULL : "result",
        .reply_to = letter->dead ? task->message.reply_to : NULL,
        .message_id = task->ticket.job.id,
        .correlation_id = &task->message.correlation_id,
        .anonymous = letter->dead,
    };
    return broker_publish(outbox->broker, &publication, &letter->number, err);
}

static bool send_letters(struct outbox *outbox, struct error *err)
{
    struct letter *letter = NULL;
    TAILQ_FOREACH (letter, &outbox->open, link) {
        if (letter->losses && letter != TAILQ_FIRST(&outbox->open))
            break;
        if (!letter->number && !send_letter(outbox, letter, err))
            return false;
        if (letter->losses)
            break;
    }
    return true;
}

/* Ends the letter's present leg: to the dead queue, or to the sender. */
static void conclude(struct outbox *outbox, struct letter *letter, const char *problem)
{
    struct task *task = letter->task;
    if (problem) {
        log_set_id(task->ticket.job.id);
        log_warn("%s; the audit has the job and its result", problem);
        log_set_id(NULL);
    }
    if (letter->dead) {
        *letter = (struct letter){letter->link, .task = task};
        return;
    }
    TAILQ_REMOVE(&outbox->open, letter, link);
    free(letter);
    stats_end_stage(&outbox->worker->pipeline.stats, STAGE_REPLY, &task->stage_began_us);
    inbox_finish(outbox->worker->inbox, task);
}

static bool handle_return(struct outbox *outbox, struct message *message, struct error *err)
{
    buf_free(&message->body);
    /* Failing before the confirmation is read has the letter sent again. */
    if (topology_owns_queue(outbox->worker->config, message->routing_key))
        return topology_declare(outbox->broker, err) &&
               error_set(err, ERR_NOT_FOUND, "%s had been deleted", message->routing_key);
    log_set_id(message->message_id);
    log_warn("the reply queue \"%s\" is not there; send the id again to fetch the result",
             message->routing_key);
    log_set_id(NULL);
    return true;
}

static void handle_confirmation(struct outbox *outbox, const struct broker_event *event)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->open), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (letter->number &&
            (letter->number == event->tag || (event->and_earlier && letter->number < event->tag)))
            conclude(outbox, letter,
                     event->type == EVENT_REFUSED ? "the broker refused the reply" : NULL);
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

static void count_losses(struct outbox *outbox)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->open), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        letter->losses += letter->number != 0;
        letter->number = 0;
        if (letter->losses == MAX_LOSSES)
            conclude(outbox, letter, "the broker will not carry the reply to its address");
    }
}

void *outbox_thread(void *argument)
{
    struct outbox *outbox = argument;
    struct error err = {0};
    while (!serve(outbox, &err) && !worker_is_stopping(outbox->worker)) {
        log_warn("lost the connection for results: %s", err.message);
        count_losses(outbox);
        broker_close(swap_broker(outbox, NULL));
        for (int64_t pause_ms = 0; !outbox->broker; pause_ms = clock_backoff_ms(pause_ms)) {
            if (worker_pause(outbox->worker, pause_ms))
                return NULL;
            swap_broker(outbox,
                        broker_connect(outbox->worker->config, "sandq worker: results", &err));
        }
    }
    return NULL;
}
