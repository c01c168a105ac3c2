#include "daemon/intake.h"

#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/session_forward.h"

#define PEER_CONSUMER "peers"
enum { CONTROL_PREFETCH = 64, MAX_SPARES = 256 };
/* A broker may limit the consumers of a channel, and Amazon MQ allows ten. With the lanes' main
 * consumers and those for cancels and peers, this makes eight. */
enum { MAX_OPEN_SPARES = 2 };
/* The broker marks a job as redelivered if it was on its way to a consumer that ends, and that puts
 * a turn with no id in doubt. A client's next turn comes just as its last one stops waiting. So a
 * spare consumer ends when it holds a job, and can get no other, or after this much quiet. */
enum { QUIET_MS = 2000 };

/* A consumer with a prefetch of one. One that has ended still counts until its job is settled. */
struct spare {
    size_t number;
    uint64_t held_tag; /* 0 while it holds no job. */
    bool is_open;
};

/* A lane's main consumer has the slots' prefetch, and there is a spare for each job that waits.
 * A larger prefetch would keep jobs here while other workers stand idle. */
struct consumers {
    size_t main_number;              /* 0 while there is none. */
    struct spare spares[MAX_SPARES]; /* The oldest first. */
    size_t spare_count, wanted_spares;
};

struct intake {
    struct worker *worker;
    struct broker *broker;
    uint64_t connection; /* Counts up with each one that is lost. */
    int64_t serial;
    struct consumers lanes[LANE_CONTROL];
    bool spares_changed; /* One has taken or settled a job since they were last adjusted. */
    int64_t quiet_from_ms;
    /* No name is used twice: a quorum queue takes the new consumer for the ended one, if that
     * still holds jobs, and then loses track of deliveries. */
    size_t last_number;
};

static void consumer_name(char name[NAME_SIZE], enum lane lane, size_t number)
{
    text_format(name, NAME_SIZE, "%d.%zu", lane, number);
}

static bool connect_broker(struct intake *intake, struct error *err)
{
    const struct config *config = intake->worker->config;
    char queue[NAME_SIZE];
    char consumer[NAME_SIZE];
    consumer_name(consumer, LANE_CONTROL, 0);
    intake->broker = broker_connect(config, "sandq worker: jobs", err);
    return intake->broker && topology_declare(intake->broker, err) &&
           topology_declare_private(intake->broker, topology_name(config, EXCHANGE_CONTROL).text,
                                    queue, err) &&
           broker_consume(intake->broker, queue, consumer, CONTROL_PREFETCH, err) &&
           session_forward_listen(intake->worker, intake->broker, PEER_CONSUMER, err);
}

static void disconnect(struct intake *intake)
{
    broker_close(intake->broker);
    intake->worker->consuming = false;
    *intake = (struct intake){intake->worker, .connection = intake->connection + 1,
                              .serial = intake->serial};
}

struct intake *intake_open(struct worker *worker, struct error *err)
{
    struct intake *intake = must_alloc(sizeof *intake);
    intake->worker = worker;
    if (connect_broker(intake, err))
        return intake;
    intake_close(intake);
    return NULL;
}

void intake_close(struct intake *intake)
{
    if (intake)
        broker_close(intake->broker);
    free(intake);
}

static void accept_delivery(struct intake *intake, struct broker_event *event)
{
    const struct config *config = intake->worker->config;
    bool from_peer = strcmp(event->consumer, PEER_CONSUMER) == 0;
    if (from_peer && !session_forward_receive(intake->worker, &event->message))
        return;
    struct task *task = must_alloc(sizeof *task);
    *task = (struct task){
        .message = event->message,
        .connection = intake->connection,
        .tag = event->tag,
        .stage_began_us = clock_us(),
    };
    task->delivery = (struct delivery){
        .message = buf_span(&task->message.body),
        .message_size = task->message.size,
        .message_id = task->message.message_id,
        .sender = task->message.user_id,
        .replies_to_own_queue = topology_owns_queue(config, task->message.reply_to),
        .redeliveries = task->message.redeliveries,
        .serial = ++intake->serial,
        .deadline_ms = clock_ms() + (int64_t)config->worker.delivery_timeout_s * 1000,
        .cancel_fd = wakeup_create(),
    };
    if (from_peer)
        session_forward_adopt(intake->worker, intake->broker, task);
    else
        task->lane = (enum lane)(event->consumer[0] - '0');
    inbox_add(intake->worker->inbox, task);
}

static bool start_consumer(struct intake *intake, enum lane lane, uint32_t prefetch, size_t *number,
                           struct error *err)
{
    enum destination queue = lane == LANE_BULK ? QUEUE_BULK : QUEUE_JOBS;
    char name[NAME_SIZE];
    *number = ++intake->last_number;
    consumer_name(name, lane, *number);
    return broker_consume(intake->broker, topology_name(intake->worker->config, queue).text, name,
                          (uint16_t)prefetch, err);
}

static bool end_consumer(struct intake *intake, enum lane lane, size_t number, struct error *err)
{
    char name[NAME_SIZE];
    consumer_name(name, lane, number);
    return broker_stop_consuming(intake->broker, name, err);
}

static void forget_spare(struct consumers *consumers, struct spare *spare)
{
    const struct spare *last = &consumers->spares[--consumers->spare_count];
    memmove(spare, spare + 1, (size_t)(last - spare) * sizeof *spare);
}

static bool end_spare(struct intake *intake, enum lane lane, struct spare *spare, struct error *err)
{
    size_t number = spare->number;
    spare->is_open = false;
    if (!spare->held_tag)
        forget_spare(&intake->lanes[lane], spare);
    return end_consumer(intake, lane, number, err);
}

static void note_delivery(struct intake *intake, const struct broker_event *event)
{
    if (strcmp(event->consumer, PEER_CONSUMER) == 0)
        return;
    intake->quiet_from_ms = clock_ms() + QUIET_MS;
    for (enum lane lane = LANE_JOBS; lane < LANE_CONTROL; lane++) {
        struct consumers *consumers = &intake->lanes[lane];
        for (size_t i = 0; i < consumers->spare_count; i++) {
            char name[NAME_SIZE];
            consumer_name(name, lane, consumers->spares[i].number);
            if (strcmp(name, event->consumer) == 0) {
                consumers->spares[i].held_tag = event->tag;
                intake->spares_changed = true;
            }
        }
    }
}

static void note_settlement(struct intake *intake, const struct task *task)
{
    if (task->lane == LANE_CONTROL)
        return;
    struct consumers *consumers = &intake->lanes[task->lane];
    for (size_t i = 0; i < consumers->spare_count; i++) {
        struct spare *spare = &consumers->spares[i];
        if (spare->held_tag != task->tag)
            continue;
        spare->held_tag = 0;
        if (!spare->is_open)
            forget_spare(consumers, spare);
        intake->spares_changed = true;
        return;
    }
}

static bool receive(struct intake *intake, struct error *err)
{
    for (struct broker_event event; broker_poll(intake->broker, &event, err);) {
        if (event.type == EVENT_NONE)
            return true;
        if (event.type != EVENT_DELIVERY)
            continue;
        accept_delivery(intake, &event);
        note_delivery(intake, &event);
    }
    return false;
}

static bool end_surplus_spares(struct intake *intake, enum lane lane, struct error *err)
{
    struct consumers *consumers = &intake->lanes[lane];
    bool may_end_idle = !consumers->main_number || clock_ms() >= intake->quiet_from_ms;
    for (size_t i = consumers->spare_count;
         i-- > 0 && consumers->spare_count > consumers->wanted_spares;) {
        struct spare *spare = &consumers->spares[i];
        if (spare->is_open && (spare->held_tag || may_end_idle) &&
            !end_spare(intake, lane, spare, err))
            return false;
    }
    return true;
}

/* Spares that hold a job make way for new ones. While the open ones are idle, no more are needed.
 */
static bool start_missing_spares(struct intake *intake, enum lane lane, struct error *err)
{
    struct consumers *consumers = &intake->lanes[lane];
    while (consumers->spare_count < consumers->wanted_spares) {
        size_t open = 0;
        struct spare *oldest_full = NULL;
        for (size_t i = 0; i < consumers->spare_count; i++) {
            struct spare *spare = &consumers->spares[i];
            open += spare->is_open;
            if (spare->is_open && spare->held_tag && !oldest_full)
                oldest_full = spare;
        }
        if (open == MAX_OPEN_SPARES && !oldest_full)
            return true;
        if (open == MAX_OPEN_SPARES && !end_spare(intake, lane, oldest_full, err))
            return false;
        struct spare *added = &consumers->spares[consumers->spare_count++];
        *added = (struct spare){.is_open = true};
        if (!start_consumer(intake, lane, 1, &added->number, err))
            return false;
    }
    return true;
}

static bool set_main_consumer(struct intake *intake, enum lane lane, bool wanted, struct error *err)
{
    const struct worker_config *config = &intake->worker->config->worker;
    uint32_t slots = config->concurrency - (lane == LANE_BULK ? config->reserved_slots : 0);
    size_t number = intake->lanes[lane].main_number;
    if (wanted)
        return number || start_consumer(intake, lane, slots, &intake->lanes[lane].main_number, err);
    intake->lanes[lane].main_number = 0;
    return !number || end_consumer(intake, lane, number, err);
}

static bool set_spares(struct intake *intake, enum lane lane, size_t wanted, struct error *err)
{
    struct consumers *consumers = &intake->lanes[lane];
    if (wanted < consumers->wanted_spares)
        intake->quiet_from_ms = clock_ms() + QUIET_MS;
    consumers->wanted_spares = MIN(wanted, MAX_SPARES);
    return end_surplus_spares(intake, lane, err) && start_missing_spares(intake, lane, err);
}

static bool adjust_consumers(struct intake *intake, struct error *err)
{
    struct worker *worker = intake->worker;
    const struct worker_config *config = &worker->config->worker;
    struct inbox_stats stats = inbox_stats(worker->inbox);
    /* Deliveries of lost connections and of ended consumers are outside any prefetch. */
    bool wanted =
        stats.accepting && stats.held <= (size_t)4 * config->concurrency + config->max_waiting;
    size_t allowance = config->max_waiting;
    for (enum lane lane = LANE_JOBS; lane < LANE_CONTROL; lane++) {
        size_t extra = MIN(stats.waiting[lane], allowance);
        allowance -= extra;
        if (!set_main_consumer(intake, lane, wanted, err) ||
            !set_spares(intake, lane, wanted ? extra : 0, err))
            return false;
    }
    intake->spares_changed = false;
    if (wanted && !worker->consuming)
        log_info("consuming jobs from %s as %s, with %u slots",
                 topology_name(worker->config, QUEUE_JOBS).text, worker->name, config->concurrency);
    worker->consuming = wanted;
    return true;
}

static bool settle_task(struct intake *intake, const struct task *task, struct error *err)
{
    if (task->connection != intake->connection || task->from_peer)
        return true;
    note_settlement(intake, task);
    if (task->state == TASK_DONE || task->lane == LANE_CONTROL)
        return broker_ack(intake->broker, task->tag, err);
    return broker_requeue(intake->broker, task->tag, err);
}

static bool settle(struct intake *intake, struct error *err)
{
    /* With a consumer still there, a job that went back would only come here again. */
    bool may_requeue = !intake->worker->consuming;
    bool ok = true;
    for (struct task *task; ok && (task = inbox_take_to_settle(intake->worker->inbox,
                                                               intake->connection, may_requeue));
         task_free(task))
        ok = settle_task(intake, task, err);
    return ok;
}

/* Returns true once the worker is stopping. */
static bool serve(struct intake *intake, struct error *err)
{
    int wakeup = inbox_wakeup_fd(intake->worker->inbox);
    for (bool last = false; !last;) {
        last = worker_is_stopping(intake->worker);
        wakeup_clear(wakeup);
        if (!adjust_consumers(intake, err) || !receive(intake, err) || !settle(intake, err))
            return false;
        if (!last && !intake->spares_changed)
            broker_wait(intake->broker, wakeup, BROKER_POLL_MS);
    }
    return true;
}

static bool reconnect(struct intake *intake)
{
    struct error err = {0};
    for (int64_t pause_ms = 0;; pause_ms = clock_backoff_ms(pause_ms)) {
        disconnect(intake);
        settle(intake, &err); /* With no connection, this only frees. */
        if (worker_pause(intake->worker, pause_ms))
            return false;
        enum error_code earlier = err.code;
        if (connect_broker(intake, &err))
            return true;
        if (err.code != earlier)
            log_warn("%s; still trying", err.message);
    }
}

void *intake_thread(void *argument)
{
    struct intake *intake = argument;
    struct error err = {0};
    while (!serve(intake, &err)) {
        log_warn("lost the broker: %s", err.message);
        if (!reconnect(intake))
            break;
    }
    return NULL;
}
