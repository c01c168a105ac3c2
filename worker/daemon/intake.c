#include "daemon/intake.h"

#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/relay.h"

#define PEER_CONSUMER "peers"
enum { CONTROL_PREFETCH = 64, MAX_CONSUMERS = 257 };
/* The broker marks a job as redelivered if it was on its way to a consumer that ends, and that puts
 * a turn with no id in doubt. A client's next turn comes just as its last one stops waiting. So a
 * spare consumer ends when it holds a job, and can get no other, or after this much quiet. */
enum { QUIET_MS = 2000 };

struct intake {
    struct worker *worker;
    struct broker *broker;
    uint64_t connection; /* Counts up with each one that is lost. */
    int64_t serial;
    /* For each lane of jobs: one with the slots' prefetch, and one more for each job that waits.
     * A larger prefetch would keep jobs here while other workers stand idle. */
    size_t consumers[LANE_CONTROL], wanted[LANE_CONTROL];
    int64_t quiet_from_ms;
    /* No name is used twice: a quorum queue takes the new consumer for the ended one, if that
     * still holds jobs, and then loses track of deliveries. */
    size_t numbers[LANE_CONTROL][MAX_CONSUMERS], last_number;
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
           relay_listen(intake->worker, intake->broker, PEER_CONSUMER, err);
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
    if (from_peer && !relay_receive(intake->worker, &event->message))
        return;
    struct task *task = must_alloc(sizeof *task);
    *task = (struct task){
        .message = event->message,
        .connection = intake->connection,
        .tag = event->tag,
        .stage_began_us = clock_us(),
    };
    task->ticket = (struct ticket){
        .message = buf_span(&task->message.body),
        .message_size = task->message.size,
        .message_id = task->message.message_id,
        .sender = task->message.user_id,
        .replies_to_own_queue = topology_owns_queue(config, task->message.reply_to),
        .redeliveries = task->message.redeliveries,
        .serial = ++intake->serial,
        .deadline_ms = clock_ms() + (int64_t)config->worker.delivery_timeout_s * 1000,
        .cancel_fd = bell_create(),
    };
    if (from_peer)
        relay_adopt(intake->worker, intake->broker, task);
    else
        task->lane = (enum lane)(event->consumer[0] - '0');
    inbox_add(intake->worker->inbox, task);
}

static bool end_consumer(struct intake *intake, enum lane lane, size_t place, struct error *err)
{
    char name[NAME_SIZE];
    size_t *numbers = intake->numbers[lane];
    consumer_name(name, lane, numbers[place]);
    numbers[place] = numbers[--intake->consumers[lane]];
    return broker_stop_consuming(intake->broker, name, err);
}

static bool end_if_spare(struct intake *intake, const char *consumer, struct error *err)
{
    for (enum lane lane = LANE_JOBS; lane < LANE_CONTROL; lane++) {
        size_t count = intake->consumers[lane];
        for (size_t place = 1; count > intake->wanted[lane] && place < count; place++) {
            char name[NAME_SIZE];
            consumer_name(name, lane, intake->numbers[lane][place]);
            if (strcmp(name, consumer) == 0)
                return end_consumer(intake, lane, place, err);
        }
    }
    return true;
}

static bool receive(struct intake *intake, struct error *err)
{
    for (struct broker_event event; broker_poll(intake->broker, &event, err);) {
        if (event.type == EVENT_NONE)
            return true;
        if (event.type != EVENT_DELIVERY)
            continue;
        accept_delivery(intake, &event);
        intake->quiet_from_ms = clock_ms() + QUIET_MS;
        if (!end_if_spare(intake, event.consumer, err))
            return false;
    }
    return false;
}

static bool set_consumers(struct intake *intake, enum lane lane, size_t wanted, struct error *err)
{
    const struct config *config = intake->worker->config;
    uint32_t slots =
        config->worker.concurrency - (lane == LANE_BULK ? config->worker.reserved_slots : 0);
    size_t *count = &intake->consumers[lane];
    char name[NAME_SIZE];
    for (; *count < MIN(wanted, MAX_CONSUMERS); ++*count) {
        intake->numbers[lane][*count] = ++intake->last_number;
        consumer_name(name, lane, intake->last_number);
        if (!broker_consume(intake->broker,
                            topology_name(config, lane == LANE_BULK ? QUEUE_BULK : QUEUE_JOBS).text,
                            name, *count ? 1 : (uint16_t)slots, err))
            return false;
    }
    if (wanted < intake->wanted[lane])
        intake->quiet_from_ms = clock_ms() + QUIET_MS;
    intake->wanted[lane] = wanted;
    while (*count > wanted && (wanted == 0 || clock_ms() >= intake->quiet_from_ms))
        if (!end_consumer(intake, lane, *count - 1, err))
            return false;
    return true;
}

static bool adjust_consumers(struct intake *intake, struct error *err)
{
    struct worker *worker = intake->worker;
    const struct worker_config *config = &worker->config->worker;
    struct census census = inbox_census(worker->inbox);
    /* Deliveries of lost connections and of ended consumers are outside any prefetch. */
    bool wanted =
        census.accepting && census.held <= (size_t)4 * config->concurrency + config->max_waiting;
    size_t allowance = config->max_waiting;
    for (enum lane lane = LANE_JOBS; lane < LANE_CONTROL; lane++) {
        size_t extra = MIN(census.waiting[lane], allowance);
        allowance -= extra;
        if (!set_consumers(intake, lane, wanted ? 1 + extra : 0, err))
            return false;
    }
    if (wanted && !worker->consuming)
        log_info("consuming jobs from %s as %s, with %u slots",
                 topology_name(worker->config, QUEUE_JOBS).text, worker->name, config->concurrency);
    worker->consuming = wanted;
    return true;
}

static bool settle(struct intake *intake, struct error *err)
{
    /* With a consumer still there, a job that went back would only come here again. */
    bool may_requeue = !intake->worker->consuming;
    bool ok = true;
    for (struct task *task; ok && (task = inbox_take_to_settle(intake->worker->inbox,
                                                               intake->connection, may_requeue));
         task_free(task))
        if (task->connection == intake->connection && !task->from_peer)
            ok = (task->state == TASK_DONE || task->lane == LANE_CONTROL
                      ? broker_ack
                      : broker_requeue)(intake->broker, task->tag, err);
    return ok;
}

/* Returns true once the worker is stopping. */
static bool serve(struct intake *intake, struct error *err)
{
    int bell = inbox_bell(intake->worker->inbox);
    for (bool last = false; !last;) {
        last = worker_is_stopping(intake->worker);
        bell_clear(bell);
        if (!adjust_consumers(intake, err) || !receive(intake, err) || !settle(intake, err))
            return false;
        if (!last)
            broker_wait(intake->broker, bell, BROKER_POLL_MS);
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
