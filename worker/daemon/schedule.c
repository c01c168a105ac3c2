#include "daemon/schedule.h"

#include "daemon/side_steps.h"
#include "daemon/step_order.h"

/* Compared member by member. The lower goes first. */
struct rank {
    enum { RANK_OVERDUE_BULK, RANK_ORDINARY, RANK_BULK } class;
    uint32_t running; /* What its tenant has already. */
    int64_t since_ms;
};

static bool precedes(struct rank left, struct rank right)
{
    if (left.class != right.class)
        return left.class < right.class;
    if (left.running != right.running)
        return left.running < right.running;
    return left.since_ms < right.since_ms;
}

static const struct tenant_use *tenant_of(const struct occupancy *occupancy,
                                          const struct inbox_item *item)
{
    return &occupancy->tenants[occupancy_tenant_index(occupancy, item)];
}

static struct rank rank_of(const struct occupancy *occupancy, const struct inbox_item *item)
{
    struct rank rank = {.class = RANK_ORDINARY, .since_ms = item->first_seen_ms};
    if (item->is_side_step)
        rank.running = tenant_of(occupancy, item)->side.running;
    else if (item->lane == LANE_JOBS)
        rank.running = tenant_of(occupancy, item)->running;
    else if (occupancy->now_ms - item->arrived_ms > BULK_MAX_WAIT_MS)
        rank.class = RANK_OVERDUE_BULK;
    else
        rank.class = RANK_BULK;
    return rank;
}

/* Whether older jobs of its tenant are in that queue. One that cannot join them stops waiting. */
static bool follows_own_backlog(const struct inbox_state *state, const struct occupancy *occupancy,
                                const struct inbox_item *item, size_t queue)
{
    return queue == item->overflow_queue && !item->started && !item->from_peer &&
           occupancy->now_ms - item->arrived_ms < MAX_HOLD_MS && item->lane == LANE_JOBS &&
           occupancy_is_behind_backlog(occupancy, state, item);
}

static bool queue_is_ahead(const struct inbox_state *state, const struct occupancy *occupancy,
                           const struct inbox_item *item, size_t queue)
{
    bool has_jobs = state->overflow[queue].depth > 0;
    /* Quick jobs are always here, and would take every slot from those that are fetched for one. */
    if (inbox_item_leads_backlog(item))
        return has_jobs && occupancy->overflow[item->overflow_queue].is_quick &&
               !occupancy->overflow[queue].is_quick &&
               occupancy_queue_precedes(occupancy, state, queue, item->overflow_queue);
    struct rank rank = {.class = RANK_ORDINARY,
                        .running = occupancy->overflow[queue].running,
                        .since_ms = state->overflow[queue].served_ms};
    return (has_jobs && precedes(rank, rank_of(occupancy, item))) ||
           follows_own_backlog(state, occupancy, item, queue);
}

/* An overflow queue competes for a slot as its first job would, and the slot stays free until that
 * job is fetched. */
static uint32_t count_queues_ahead(const struct inbox_state *state,
                                   const struct occupancy *occupancy, const struct inbox_item *item)
{
    if (!occupancy_may_fetch(occupancy, state))
        return 0;
    uint32_t ahead = 0;
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++)
        ahead += !occupancy->overflow[i].ready && queue_is_ahead(state, occupancy, item, i);
    return ahead;
}

/* Only a job's first claim may come before its slot. A step holds its session as it claims. */
static bool needs_slot_to_start(const struct inbox_item *item)
{
    return item->started || item->is_step || inbox_item_is_suspect(item);
}

/* Duplicates and queued turns would otherwise fill all that the worker may hold. A peer's step is
 * bounded at that peer. With no lookahead the prefetch is the bound, and a job that was held back
 * could not move to where other workers would take it. */
static bool has_too_many_waiting(const struct worker_config *config,
                                 const struct occupancy *occupancy, const struct inbox_item *item)
{
    return config->lookahead && item->lane == LANE_JOBS && !item->started && !item->from_peer &&
           occupancy->waiting >= config->concurrency + config->max_waiting &&
           tenant_of(occupancy, item)->waiting >= config->concurrency;
}

static bool is_held_back(const struct worker_config *config, const struct occupancy *occupancy,
                         const struct inbox_item *item)
{
    if (inbox_item_is_suspect(item) && occupancy->running_suspects)
        return true;
    if (item->is_side_step)
        return !side_step_may_start(config, occupancy, item);
    return has_too_many_waiting(config, occupancy, item);
}

bool schedule_has_slot_for(const struct inbox_state *state, const struct occupancy *occupancy,
                           const struct inbox_item *item)
{
    const struct worker_config *config = state->config;
    return occupancy->slots < config->concurrency &&
           (item->lane != LANE_BULK ||
            occupancy->bulk_slots < config->concurrency - config->reserved_slots);
}

/* The jobs that are claimed ahead do not count, or they would always keep such an item out. */
static uint32_t room_with_slot(const struct inbox_state *state, const struct occupancy *occupancy,
                               const struct inbox_item *item)
{
    uint32_t most = state->config->concurrency + occupancy->overlap;
    bool bulk_is_full = occupancy->running_bulk >= most - state->config->reserved_slots;
    if (!schedule_has_slot_for(state, occupancy, item) || occupancy->running >= most ||
        (item->lane == LANE_BULK && bulk_is_full))
        return 0;
    return most - occupancy->running;
}

bool schedule_may_start(const struct inbox_state *state, const struct occupancy *occupancy,
                        const struct inbox_item *item)
{
    if (is_held_back(state->config, occupancy, item))
        return false;
    if (item->is_side_step)
        return true;
    uint32_t room = needs_slot_to_start(item)
                        ? room_with_slot(state, occupancy, item)
                        : occupancy_room(occupancy, state->config, item->lane);
    if (room == 0 || item->awaits_slot)
        return room > 0;
    /* A bulk job's room may be less than the worker's, so the queues are set against that. */
    uint32_t whole_room = MAX(room, occupancy_room(occupancy, state->config, LANE_JOBS));
    return count_queues_ahead(state, occupancy, item) < whole_room;
}

/* A job that waits, as a duplicate or a queued turn does, counts against its tenant's new ones. */
static bool tenant_is_idle(const struct occupancy *occupancy, const struct inbox_item *item)
{
    const struct tenant_use *tenant = tenant_of(occupancy, item);
    return item->lane == LANE_JOBS && tenant->running == 0 &&
           (item->started || tenant->started == 0);
}

bool schedule_has_spare_for(const struct inbox_state *state, const struct occupancy *occupancy,
                            const struct inbox_item *item)
{
    const struct worker_config *config = state->config;
    uint32_t most = config->concurrency + config->spare_slots;
    /* Beside no running job, it is only waiting for its turn after an overflow queue's. */
    return config->spare_slots && occupancy->running && tenant_is_idle(occupancy, item) &&
           !is_held_back(config, occupancy, item) && occupancy->slots < most &&
           occupancy->running < most + occupancy->overlap;
}

static bool another_tenant_has_several(const struct occupancy *occupancy,
                                       const struct inbox_item *item)
{
    for (size_t i = 0; i < occupancy->tenant_count; i++)
        if (occupancy->tenants[i].hash != item->tenant_hash && occupancy->tenants[i].running > 1)
            return true;
    return false;
}

/* INT64_MAX if only another job's end can let it start. */
static int64_t earliest_start_ms(const struct inbox_state *state, const struct occupancy *occupancy,
                                 const struct inbox_item *item)
{
    if (item->state != ITEM_QUEUED || item->lane == LANE_CONTROL ||
        step_order_must_wait(state, item))
        return INT64_MAX;
    if (schedule_may_start(state, occupancy, item))
        return item->not_before_ms;
    if (schedule_has_spare_for(state, occupancy, item))
        return MAX(item->not_before_ms, state->turnover_ms + SPARE_AFTER_MS);
    return INT64_MAX;
}

struct job_start schedule_next_job(const struct inbox_state *state,
                                   const struct occupancy *occupancy, int64_t *wake_ms)
{
    struct inbox_item *best = NULL;
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link) {
        int64_t start_ms = earliest_start_ms(state, occupancy, item);
        if (start_ms > occupancy->now_ms)
            *wake_ms = MIN(*wake_ms, start_ms);
        else if (!best || precedes(rank_of(occupancy, item), rank_of(occupancy, best)))
            best = item;
    }
    if (!best)
        return (struct job_start){0};
    if (best->is_side_step)
        return (struct job_start){
            .item = best,
            .has_no_room_to_wait = best->is_waiting_read && !best->started &&
                                   !side_step_has_room_to_wait(state->config, occupancy, best),
        };
    bool spare = !schedule_may_start(state, occupancy, best);
    return (struct job_start){
        .item = best,
        .with_slot = spare || needs_slot_to_start(best),
        .spare_slot = spare,
        .spare_cpu = spare || (state->config->spare_slots && tenant_is_idle(occupancy, best) &&
                               another_tenant_has_several(occupancy, best)),
    };
}

/* A step stays, since a second delivery would put a turn with no id in doubt. */
static bool was_taken_too_early(const struct inbox_item *item, int64_t now_ms)
{
    return item->lane == LANE_BULK && item->taken_ahead && !item->is_step &&
           (!item->started || item->awaits_slot) && now_ms - item->arrived_ms > BULK_MAX_HOLD_MS;
}

bool schedule_should_give_back(const struct inbox_item *item,
                               const struct requeue_conditions *conditions)
{
    if (item->state != ITEM_QUEUED && item->state != ITEM_AWAITS_STORE)
        return false;
    /* A control message's queue ends with the connection, so it would not come again. */
    if (item->lane == LANE_CONTROL)
        return conditions->draining;
    /* The broker has already put the jobs of a lost connection back. */
    if (item->connection != conditions->connection)
        return true;
    /* With a consumer still there, any other job that went back would only come here again. */
    if (conditions->consuming)
        return was_taken_too_early(item, conditions->now_ms);
    if (conditions->draining && inbox_item_is_open_step(item))
        return conditions->outage_ms > 0;
    return conditions->draining || conditions->outage_ms > SHORT_OUTAGE_MS;
}
