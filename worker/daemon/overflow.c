#include "daemon/overflow.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"

enum {
    /* No notice tells of the jobs that a dead worker has left there. */
    SURVEY_EVERY_MS = 1000,
    /* The least time between notices, and between questions for one queue's depth. */
    LEAST_GAP_MS = 50,
    BACKLOG_CHECK_MS = 20,
    MAX_REQUESTS = 64,
};

struct request {
    enum destination queue;
    bool is_fetch; /* Otherwise it asks for the depth. */
};

struct overflow {
    struct worker_state *worker;
    struct broker *broker;
    struct outbox *outbox;
    struct request requests[MAX_REQUESTS]; /* A ring of those that the broker has yet to answer. */
    size_t first, count;
    int64_t surveyed_ms, jobs_asked_ms, notified_ms;
    bool was_notified, has_moved;
};

struct overflow *overflow_create(struct worker_state *worker, struct broker *broker,
                                 struct outbox *outbox)
{
    struct overflow *overflow = must_alloc(sizeof *overflow);
    *overflow = (struct overflow){.worker = worker, .broker = broker, .outbox = outbox};
    return overflow;
}

void overflow_free(struct overflow *overflow)
{
    if (overflow)
        inbox_forget_queues(overflow->worker->inbox);
    free(overflow);
}

bool overflow_listen(struct overflow *overflow, struct error *err)
{
    char queue[BROKER_NAME_SIZE];
    worker_copy_peer_queue(overflow->worker, queue);
    return topology_bind(overflow->broker, queue, EXCHANGE_WORKERS, OVERFLOW_NOTICE_KEY, err);
}

bool overflow_receive_notice(struct overflow *overflow, struct broker_message *message)
{
    if (strcmp(message->routing_key, OVERFLOW_NOTICE_KEY) != 0)
        return false;
    overflow->was_notified = true;
    buf_free(&message->body);
    return true;
}

void overflow_note_move(struct overflow *overflow)
{
    overflow->has_moved = true;
}

static bool send_request(struct overflow *overflow, struct request request, struct error *err)
{
    overflow->requests[(overflow->first + overflow->count++) % MAX_REQUESTS] = request;
    struct destination_name queue = topology_name(overflow->worker->config, request.queue);
    if (request.is_fetch)
        return broker_fetch(overflow->broker, queue.text, err);
    return broker_ask_depth(overflow->broker, queue.text, err);
}

static struct request take_request(struct overflow *overflow)
{
    struct request request = overflow->requests[overflow->first];
    overflow->first = (overflow->first + 1) % MAX_REQUESTS;
    overflow->count--;
    return request;
}

void overflow_receive_depth(struct overflow *overflow, uint32_t depth)
{
    struct request request = take_request(overflow);
    if (request.is_fetch)
        inbox_end_fetch(overflow->worker->inbox, request.queue - QUEUE_OVERFLOW, NULL, 0);
    else
        inbox_set_depth(overflow->worker->inbox, request.queue, depth);
}

size_t overflow_take_fetch(struct overflow *overflow)
{
    return take_request(overflow).queue - QUEUE_OVERFLOW;
}

static bool survey_if_due(struct overflow *overflow, int64_t now_ms, struct error *err)
{
    if (now_ms - overflow->surveyed_ms < (overflow->was_notified ? LEAST_GAP_MS : SURVEY_EVERY_MS))
        return true;
    overflow->surveyed_ms = now_ms;
    overflow->was_notified = false;
    for (enum destination queue = QUEUE_OVERFLOW; queue < QUEUE_COUNT; queue++)
        if (!send_request(overflow, (struct request){.queue = queue}, err))
            return false;
    return true;
}

static void notify_if_due(struct overflow *overflow, int64_t now_ms)
{
    if (!overflow->has_moved || now_ms - overflow->notified_ms < LEAST_GAP_MS)
        return;
    overflow->notified_ms = now_ms;
    overflow->has_moved = false;
    outbox_post(overflow->outbox, outgoing_for_notice());
}

static bool carry_out(struct overflow *overflow, const struct overflow_plan *plan, int64_t now_ms,
                      struct error *err)
{
    for (size_t i = 0; i < plan->move_count; i++)
        outbox_post(overflow->outbox, outgoing_for_item(plan->moves[i], OUTGOING_MOVED));
    struct request fetch = {.queue = (enum destination)(QUEUE_OVERFLOW + plan->fetch_from),
                            .is_fetch = true};
    if (plan->fetches && !send_request(overflow, fetch, err))
        return false;
    if (!plan->needs_jobs_depth || now_ms - overflow->jobs_asked_ms < LEAST_GAP_MS)
        return true;
    overflow->jobs_asked_ms = now_ms;
    return send_request(overflow, (struct request){.queue = QUEUE_JOBS}, err);
}

bool overflow_advance(struct overflow *overflow, uint64_t connection, int *wait_ms,
                      struct error *err)
{
    *wait_ms = BROKER_POLL_MS;
    /* A survey, a fetch and the jobs queue's depth must fit. Each answer brings another call. */
    if (overflow->count + OVERFLOW_QUEUES + 2 > MAX_REQUESTS)
        return true;
    struct worker_state *worker = overflow->worker;
    int64_t now_ms = clock_ms();
    struct overflow_plan plan =
        inbox_plan_overflow(worker->inbox, connection, worker_can_publish(worker));
    if (!carry_out(overflow, &plan, now_ms, err) || !survey_if_due(overflow, now_ms, err))
        return false;
    notify_if_due(overflow, now_ms);
    if (plan.fetches || plan.move_count == MAX_MOVES_AT_ONCE)
        *wait_ms = 0;
    else if (plan.holds_backlog || overflow->has_moved || overflow->was_notified)
        *wait_ms = BACKLOG_CHECK_MS;
    return true;
}
