#include "daemon/consume_and_ack.h"

#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/moved_job.h"
#include "daemon/overflow.h"
#include "daemon/prefetch.h"
#include "daemon/session_forward.h"

#define PEER_CONSUMER "peers"
#define INPUT_CONSUMER "input"
enum { CONTROL_PREFETCH = 64 };
enum { STEPS_QUIET_MS = 500, LONGEST_WIND_DOWN_MS = 20000, WIND_DOWN_CHECK_MS = 20 };

struct intake {
    struct worker_state *worker;
    struct outbox *outbox;
    struct broker *broker;     /* NULL while there is no connection. */
    struct prefetch *prefetch; /* Of that connection. */
    struct overflow *overflow; /* The same. */
    uint64_t connection;       /* Counts up with each one that is lost. */
    int64_t last_serial;
    int64_t last_step_ms;       /* When a consumer last brought one. */
    int64_t wind_down_until_ms; /* 0 until the worker drains. */
};

struct intake *intake_create(struct worker_state *worker, struct outbox *outbox)
{
    struct intake *intake = must_alloc(sizeof *intake);
    *intake = (struct intake){.worker = worker, .outbox = outbox};
    return intake;
}

static bool consume_control_messages(struct intake *intake, struct error *err)
{
    struct destination_name exchange = topology_name(intake->worker->config, EXCHANGE_CONTROL);
    char queue[BROKER_NAME_SIZE];
    char consumer[BROKER_NAME_SIZE];
    consumer_name(consumer, LANE_CONTROL, 0);
    return topology_declare_private(intake->broker, exchange.text, queue, err) &&
           broker_consume(intake->broker, queue, consumer, CONTROL_PREFETCH, err);
}

/* Not the control exchange, which would copy each job's input to every worker. */
static bool consume_live_input(struct intake *intake, struct error *err)
{
    char queue[BROKER_NAME_SIZE];
    if (!topology_declare_private(intake->broker, NULL, queue, err) ||
        !broker_consume(intake->broker, queue, INPUT_CONSUMER, 0, err))
        return false;
    input_router_set_queue(&intake->worker->input_router, queue);
    return true;
}

bool intake_connect(struct intake *intake, struct error *err)
{
    const struct config *config = intake->worker->config;
    intake->broker = broker_connect(config, "sandq worker: jobs", err);
    if (!intake->broker)
        return false;
    intake->prefetch = prefetch_create(intake->broker, config);
    intake->overflow = overflow_create(intake->worker, intake->broker, intake->outbox);
    return topology_declare(intake->broker, err) && consume_control_messages(intake, err) &&
           consume_live_input(intake, err) &&
           session_forward_listen(intake->worker, intake->broker, PEER_CONSUMER, err) &&
           overflow_listen(intake->overflow, err);
}

static void disconnect(struct intake *intake)
{
    prefetch_free(intake->prefetch);
    intake->prefetch = NULL;
    overflow_free(intake->overflow);
    intake->overflow = NULL;
    broker_close(intake->broker);
    intake->broker = NULL;
    input_router_set_queue(&intake->worker->input_router, NULL);
    intake->connection++;
    intake->worker->consuming = false;
}

void intake_close(struct intake *intake)
{
    if (intake)
        disconnect(intake);
    free(intake);
}

static struct inbox_item *create_item(struct intake *intake, const struct broker_event *event)
{
    struct inbox_item *item =
        inbox_item_create(&event->message, ++intake->last_serial, intake->worker->config);
    item->connection = intake->connection;
    item->tag = event->tag;
    return item;
}

static void identify_job(const struct intake *intake, struct inbox_item *item)
{
    const struct access_config *access = &intake->worker->config->access;
    if (item->message.moved.present)
        moved_job_adopt(item, access, broker_user(intake->broker), clock_wall_ms());
    inbox_item_identify(item, access);
}

static void accept_from_queue(struct intake *intake, const struct broker_event *event)
{
    struct inbox_item *item = create_item(intake, event);
    item->lane = consumer_lane(event->consumer);
    item->taken_ahead = prefetch_looks_ahead(intake->prefetch, event->consumer);
    if (item->lane == LANE_BLOBS)
        item->is_blob_request = true;
    else if (item->lane != LANE_CONTROL)
        identify_job(intake, item);
    if (item->is_step)
        intake->last_step_ms = clock_ms();
    inbox_add(intake->worker->inbox, item);
    prefetch_note_delivery(intake->prefetch, event->consumer, event->tag);
}

static void accept_from_overflow(struct intake *intake, const struct broker_event *event)
{
    struct inbox_item *item = create_item(intake, event);
    item->lane = LANE_JOBS;
    item->fetched = true;
    item->overflow_queue = overflow_take_fetch(intake->overflow);
    identify_job(intake, item);
    inbox_end_fetch(intake->worker->inbox, item->overflow_queue, item, event->depth);
}

static void accept_from_peer(struct intake *intake, struct broker_event *event)
{
    const struct access_config *access = &intake->worker->config->access;
    if (overflow_receive_notice(intake->overflow, &event->message) ||
        !session_forward_receive(intake->worker, intake->outbox, &event->message))
        return;
    struct inbox_item *item = create_item(intake, event);
    session_forward_adopt(item, access, broker_user(intake->broker));
    inbox_item_identify(item, access);
    inbox_add(intake->worker->inbox, item);
}

static void accept_live_input(struct intake *intake, struct broker_message *message)
{
    struct worker_state *worker = intake->worker;
    struct error err = {0};
    if (!input_router_deliver(&worker->input_router, buf_span(&message->body), message->user_id,
                              &worker->config->access, &err))
        log_warn("ignored an input message: %s", err.message);
    buf_free(&message->body);
}

static bool receive(struct intake *intake, struct error *err)
{
    struct broker_event event;
    while (broker_poll(intake->broker, &event, err)) {
        if (event.type == EVENT_NONE)
            return true;
        if (event.type == EVENT_DEPTH)
            overflow_receive_depth(intake->overflow, event.depth);
        else if (event.type == EVENT_FETCHED)
            accept_from_overflow(intake, &event);
        else if (event.type == EVENT_DELIVERY && strcmp(event.consumer, PEER_CONSUMER) == 0)
            accept_from_peer(intake, &event);
        else if (event.type == EVENT_DELIVERY && strcmp(event.consumer, INPUT_CONSUMER) == 0)
            accept_live_input(intake, &event.message);
        else if (event.type == EVENT_DELIVERY)
            accept_from_queue(intake, &event);
    }
    return false;
}

static bool settle_item(struct intake *intake, const struct inbox_item *item, struct error *err)
{
    if (item->connection != intake->connection || item->from_peer)
        return true;
    prefetch_note_settlement(intake->prefetch, item->lane, item->tag);
    if (item->state == ITEM_MOVED)
        overflow_note_move(intake->overflow);
    if (inbox_item_is_done(item) || item->lane == LANE_CONTROL)
        return broker_ack(intake->broker, item->tag, err);
    return broker_requeue(intake->broker, item->tag, err);
}

/* Acknowledges the items that are done, and requeues those that the inbox gives back. */
static bool settle(struct intake *intake, struct error *err)
{
    struct worker_state *worker = intake->worker;
    for (;;) {
        struct inbox_item *item =
            inbox_take_to_settle(worker->inbox, intake->connection, worker->consuming);
        if (!item)
            return true;
        bool settled = settle_item(intake, item, err);
        inbox_item_free(item);
        if (!settled)
            return false;
    }
}

/* The broker marks a job as redelivered if it was on its way to a consumer that ends, and that puts
 * a turn with no id in doubt. So a drain first acknowledges nothing, until the consumers are full
 * and no more steps come. */
static bool is_winding_down(struct intake *intake, const struct inbox_stats *stats)
{
    if (!stats->draining || !intake->worker->consuming)
        return false;
    int64_t now_ms = clock_ms();
    int64_t timeout_ms = (int64_t)intake->worker->config->worker.drain_timeout_s * 1000;
    if (!intake->wind_down_until_ms)
        intake->wind_down_until_ms = now_ms + MIN(timeout_ms / 2, LONGEST_WIND_DOWN_MS);
    return now_ms < MIN(intake->last_step_ms + STEPS_QUIET_MS, intake->wind_down_until_ms);
}

/* `consuming` changes last, so that a drain that sees it false also sees the last deliveries. */
static bool adjust_and_receive(struct intake *intake, const struct inbox_stats *stats,
                               struct error *err)
{
    struct worker_state *worker = intake->worker;
    bool consuming = false;
    if (!prefetch_adjust(intake->prefetch, stats, &consuming, err) || !receive(intake, err))
        return false;
    if (consuming && !worker->consuming)
        log_info("consuming jobs from %s as %s, with %u slots",
                 topology_name(worker->config, QUEUE_JOBS).text, worker->name,
                 worker->config->worker.concurrency);
    worker->consuming = consuming;
    return true;
}

/* Returns true once the worker is stopping. */
static bool serve(struct intake *intake, struct error *err)
{
    int wakeup = inbox_wakeup_fd(intake->worker->inbox);
    for (;;) {
        /* Read first, so that the last round settles all that was finished before the stop. */
        bool stopping = worker_is_stopping(intake->worker);
        wakeup_clear(wakeup);
        struct inbox_stats stats = inbox_stats(intake->worker->inbox);
        bool winds_down = !stopping && is_winding_down(intake, &stats);
        bool ok = winds_down ? receive(intake, err)
                             : adjust_and_receive(intake, &stats, err) && settle(intake, err);
        if (!ok)
            return false;
        if (stopping)
            return true;
        int wait_ms = 0;
        if (!overflow_advance(intake->overflow, intake->connection, &wait_ms, err))
            return false;
        if (winds_down)
            broker_wait(intake->broker, wakeup, MIN(wait_ms, WIND_DOWN_CHECK_MS));
        else if (!prefetch_needs_adjusting(intake->prefetch))
            broker_wait(intake->broker, wakeup, wait_ms);
    }
}

/* Returns false if the worker stops first. */
static bool reconnect(struct intake *intake)
{
    struct error err = {0};
    for (int64_t pause_ms = 0;; pause_ms = clock_backoff_ms(pause_ms)) {
        disconnect(intake);
        settle(intake, &err); /* With no connection, this only frees. */
        if (worker_sleep(intake->worker, pause_ms))
            return false;
        enum error_code earlier = err.code;
        if (intake_connect(intake, &err))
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
