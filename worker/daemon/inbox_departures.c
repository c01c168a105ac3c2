/* How items leave the inbox: for an overflow queue, back to their own, or acknowledged. */
#include "daemon/inbox_parts.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/schedule.h"

enum { MOVES_PAUSE_MS = 5000 };

static struct requeue_conditions conditions_now(const struct inbox *inbox, uint64_t connection,
                                                bool consuming)
{
    return (struct requeue_conditions){
        .connection = connection,
        .consuming = consuming,
        .draining = inbox->draining,
        .can_publish = inbox->can_publish,
        .outage_ms = inbox_in_outage(inbox) ? clock_ms() - inbox->outage_began_ms : 0,
        .now_ms = clock_ms(),
    };
}

static struct overflow_plan make_plan(const struct inbox *inbox, uint64_t connection)
{
    struct overflow_plan plan = {0};
    if (!inbox_is_accepting(inbox)) {
        struct requeue_conditions conditions = conditions_now(inbox, connection, false);
        overflow_plan_give_back(&inbox->state, &conditions, &plan);
        return plan;
    }
    struct occupancy occupancy;
    occupancy_count(&occupancy, &inbox->state, clock_ms());
    if (inbox->can_publish)
        overflow_plan_moves(&inbox->state, &occupancy, connection, &plan);
    overflow_plan_fetch(&inbox->state, &occupancy, &plan);
    return plan;
}

struct overflow_plan inbox_plan_overflow(struct inbox *inbox, uint64_t connection, bool can_publish)
{
    HOLD(&inbox->mutex);
    struct inbox_state *state = &inbox->state;
    inbox->can_publish = can_publish;
    struct overflow_plan plan = make_plan(inbox, connection);
    for (size_t i = 0; i < plan.move_count; i++) {
        struct inbox_item *item = plan.moves[i];
        item->state = ITEM_MOVING;
        if (item->is_step)
            inbox_item_keep_id(item);
        inbox_mark_overtaken(inbox, item);
        state->overflow[inbox_item_tenants_queue(item)].tenant_hash = item->tenant_hash;
    }
    if (plan.fetches)
        state->overflow[plan.fetch_from].requested++;
    /* A claimed job that leaves makes room for another. */
    if (plan.move_count)
        inbox_offer_job(inbox);
    return plan;
}

void inbox_end_move(struct inbox *inbox, struct inbox_item *item, const char *problem)
{
    HOLD(&inbox->mutex);
    struct inbox_state *state = &inbox->state;
    if (!problem) {
        state->overflow[inbox_item_tenants_queue(item)].depth++;
        item->state = ITEM_MOVED;
        wakeup_signal(inbox->wakeup);
        return;
    }
    if (clock_ms() >= state->moves_resume_ms)
        log_warn("cannot move a job to an overflow queue, so other tenants' jobs may wait behind "
                 "it: %s",
                 problem);
    state->moves_resume_ms = clock_ms() + MOVES_PAUSE_MS;
    inbox_requeue(inbox, item, false, false);
}

void inbox_end_fetch(struct inbox *inbox, size_t queue, struct inbox_item *item, uint32_t depth)
{
    HOLD(&inbox->mutex);
    struct overflow_queue *overflow = &inbox->state.overflow[queue];
    overflow->requested--;
    overflow->depth = depth;
    if (item) {
        overflow->served_ms = clock_ms();
        overflow->tenant_hash = item->tenant_hash;
        inbox_insert(inbox, item);
    } else {
        inbox_offer_job(inbox);
    }
}

void inbox_set_depth(struct inbox *inbox, enum destination queue, uint32_t depth)
{
    HOLD(&inbox->mutex);
    if (queue == QUEUE_JOBS) {
        inbox->state.jobs_depth = depth;
        return;
    }
    struct overflow_queue *overflow = &inbox->state.overflow[queue - QUEUE_OVERFLOW];
    bool has_emptied = overflow->depth && !depth;
    overflow->depth = depth;
    if (has_emptied)
        inbox_offer_job(inbox);
}

void inbox_forget_queues(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    memset(inbox->state.overflow, 0, sizeof inbox->state.overflow);
    inbox->state.jobs_depth = 0;
}

struct inbox_item *inbox_take_to_settle(struct inbox *inbox, uint64_t connection, bool consuming)
{
    HOLD(&inbox->mutex);
    struct requeue_conditions conditions = conditions_now(inbox, connection, consuming);
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->state.items, link) {
        bool is_requeued = schedule_should_give_back(item, &conditions) &&
                           !overflow_takes_back(&inbox->state, item, &conditions);
        if (inbox_item_is_done(item) || is_requeued) {
            TAILQ_REMOVE(&inbox->state.items, item, link);
            return item;
        }
    }
    return NULL;
}
