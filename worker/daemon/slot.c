#include "daemon/slot.h"

#include <string.h>

#include "common/clock.h"
#include "daemon/session_forward.h"
#include "daemon/side_steps.h"

static struct slot_decision decide_forward(const struct inbox_item *item, int64_t now_ms)
{
    /* Most steps are answered so soon that taking another job meanwhile would cost more. */
    if (strcmp(item->forward.peer, item->delivery.peer) != 0)
        return (struct slot_decision){.action = SLOT_FORWARD, .waits = false};
    if (now_ms >= item->forward.resend_at_ms)
        return (struct slot_decision){.action = SLOT_FORWARD, .waits = true};
    return (struct slot_decision){.action = SLOT_AWAIT_PEER, .waits = true};
}

struct slot_decision slot_decide(enum next_action next, const struct inbox_item *item,
                                 int64_t now_ms)
{
    /* The answer to a step that was forwarded earlier may come whatever holds the step up now. */
    enum slot_action try_later = item->forward.sent ? SLOT_AWAIT_PEER : SLOT_PUT_BACK;
    switch (next) {
    case NEXT_REPLY:
        return (struct slot_decision){.action = SLOT_REPLY};
    case NEXT_DEAD_LETTER:
        return (struct slot_decision){.action = SLOT_DEAD_LETTER};
    case NEXT_FORWARD:
        return decide_forward(item, now_ms);
    case NEXT_HAND_BACK:
        return (struct slot_decision){.action = SLOT_HAND_BACK};
    case NEXT_WAIT:
        return (struct slot_decision){.action = try_later, .waits = true};
    case NEXT_SLEEP:
        return (struct slot_decision){.action = SLOT_SLEEP, .waits = true};
    case NEXT_AWAIT_ENGINE:
        return (struct slot_decision){
            .action = try_later, .starts_outage = true, .outage = OUTAGE_ENGINE};
    case NEXT_AWAIT_DATABASE:
        return (struct slot_decision){
            .action = try_later, .starts_outage = true, .outage = OUTAGE_AUDIT};
    case NEXT_RETRY:
        break;
    }
    return (struct slot_decision){.action = try_later};
}

/* What the pipeline's calls back need, for one attempt. */
struct attempt_context {
    const struct slot_context *slot;
    struct inbox_item *item;
    int64_t began_us;
};

static bool post_live_output(void *argument, struct span message)
{
    const struct attempt_context *context = argument;
    return outbox_post_output(context->slot->outbox, context->item, message);
}

static bool take_slot(void *argument)
{
    const struct attempt_context *context = argument;
    return inbox_take_slot(context->slot->worker->inbox, context->item,
                           clock_us() - context->began_us);
}

static void leave_slot(void *argument)
{
    const struct attempt_context *context = argument;
    inbox_leave_slot(context->slot->worker->inbox, context->item);
}

static void end_wait(const struct slot_context *slot, struct inbox_item *item)
{
    int64_t elsewhere_us = (item->arrived_ms - item->first_seen_ms) * 1000;
    int64_t here_us = clock_us() - item->stage_began_us;
    /* A peer's step was counted at that peer. */
    if (!item->from_peer)
        tenant_waits_add(&slot->worker->waits, item->tenant, here_us + elsewhere_us, clock_ms());
    stats_end_stage(&slot->pipeline->stats, STAGE_WAIT, &item->stage_began_us);
    item->stage_began_us = 0;
}

static enum next_action run_pipeline(const struct slot_context *slot, struct inbox_item *item,
                                     struct error *err)
{
    if (item->stage_began_us)
        end_wait(slot, item);
    struct delivery *delivery = &item->delivery;
    struct attempt_context context = {.slot = slot, .item = item, .began_us = clock_us()};
    delivery->sink = (struct output_sink){.send = post_live_output, .context = &context};
    if (inbox_item_has_reply_address(item))
        delivery->input_router = &slot->worker->input_router;
    delivery->slot =
        (struct slot_calls){.take = take_slot, .leave = leave_slot, .context = &context};
    delivery->bulk = item->lane == LANE_BULK;
    enum next_action next = pipeline_advance(slot->pipeline, delivery, err);
    delivery->sink = (struct output_sink){0};
    delivery->slot = (struct slot_calls){0};
    return next;
}

/* The alert is posted before the result, so that it has left by the time the job is
 * acknowledged. */
static void begin_reply(const struct slot_context *slot, struct inbox_item *item)
{
    struct span alert = buf_span(&item->delivery.alert);
    if (alert.len) {
        outbox_post_alert(slot->outbox, item->delivery.alert_key, alert);
        if (slot->webhook)
            webhook_post(slot->webhook, alert);
    }
    inbox_begin_reply(slot->worker->inbox, item);
}

static void await_peer(const struct slot_context *slot, struct inbox_item *item, bool waits)
{
    if (inbox_await_peer(slot->worker->inbox, item, waits))
        outbox_post_reply(slot->outbox, item);
}

static void serve(const struct slot_context *slot, struct inbox_item *item)
{
    struct error err = {0};
    enum next_action next = run_pipeline(slot, item, &err);
    struct slot_decision decision = slot_decide(next, item, clock_ms());
    if (decision.starts_outage)
        inbox_set_outage(slot->worker->inbox, decision.outage, &err);
    switch (decision.action) {
    case SLOT_REPLY:
        begin_reply(slot, item);
        outbox_post_reply(slot->outbox, item);
        break;
    case SLOT_DEAD_LETTER:
        begin_reply(slot, item);
        outbox_post_dead_letter(slot->outbox, item);
        break;
    case SLOT_FORWARD:
        session_forward_send(slot->worker, slot->outbox, item);
        await_peer(slot, item, decision.waits);
        break;
    case SLOT_AWAIT_PEER:
        await_peer(slot, item, decision.waits);
        break;
    case SLOT_HAND_BACK:
        inbox_hand_back(slot->worker->inbox, item);
        break;
    case SLOT_SLEEP:
        inbox_put_to_sleep(slot->worker->inbox, item);
        break;
    case SLOT_PUT_BACK:
        inbox_put_back(slot->worker->inbox, item, decision.waits);
        break;
    }
}

size_t slot_thread_count(const struct worker_config *config)
{
    return (size_t)config->concurrency + config->spare_slots +
           pace_max_overlap(config->concurrency) + side_steps_max_running(config);
}

void *slot_thread(void *argument)
{
    const struct slot_context *slot = argument;
    for (;;) {
        struct inbox_item *item = inbox_take_job(slot->worker->inbox);
        if (!item)
            return NULL;
        serve(slot, item);
    }
}
