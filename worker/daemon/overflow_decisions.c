#include "daemon/overflow_decisions.h"

#include "daemon/schedule.h"

/* At this many for each slot, a job that waits at the worker soon has one. */
enum { QUICK_JOBS_PER_PERIOD = 2 };

static bool jobs_are_quick(const struct inbox_state *state, int64_t now_ms)
{
    return job_rate_per_period(&state->rate, now_ms) >=
           QUICK_JOBS_PER_PERIOD * state->config->concurrency;
}

/* One that has begun stays, since it may hold a session or await a peer's answer. A mere claim ends
 * by itself once the job has left. */
static bool is_movable(const struct inbox_item *item, uint64_t connection)
{
    return item->state == ITEM_QUEUED && item->lane == LANE_JOBS && !item->from_peer &&
           item->connection == connection && (!item->started || item->awaits_slot) &&
           broker_can_move(&item->message);
}

/* Moving a short job costs a noticeable part of running it. So that is done only if another tenant
 * has been seen, whose job may be behind a long queue. */
static bool moving_pays(const struct inbox_state *state, int64_t now_ms)
{
    uint32_t answered = job_rate_per_period(&state->rate, now_ms);
    if (now_ms < state->shared_until_ms)
        return !jobs_are_quick(state, now_ms) || state->jobs_depth > answered;
    return now_ms - state->busy_since_ms >= RATE_KNOWN_AFTER_MS &&
           answered <= state->config->concurrency;
}

/* A job that was fetched would lose its place. */
static bool is_backlog(const struct inbox_state *state, const struct occupancy *occupancy,
                       const struct inbox_item *item)
{
    int64_t now_ms = occupancy->now_ms;
    if (item->fetched || item->started || !moving_pays(state, now_ms))
        return false;
    return now_ms - item->arrived_ms >= MOVE_AFTER_MS || jobs_are_quick(state, now_ms) ||
           state->overflow[item->overflow_queue].depth ||
           occupancy->overflow[item->overflow_queue].moving;
}

void overflow_plan_moves(const struct inbox_state *state, const struct occupancy *occupancy,
                         uint64_t connection, struct overflow_plan *plan)
{
    int64_t now_ms = occupancy->now_ms;
    if (!state->config->lookahead || !occupancy->tenant_count || now_ms < state->moves_resume_ms)
        return;
    uint32_t share = MAX(state->config->concurrency / (uint32_t)occupancy->tenant_count, 1U);
    uint32_t kept[MAX_COUNTED_TENANTS] = {0};
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link) {
        if (!is_movable(item, connection) || plan->move_count == MAX_MOVES_AT_ONCE)
            continue;
        size_t tenant = occupancy_tenant_index(occupancy, item);
        bool past_share = occupancy->tenants[tenant].started + kept[tenant] >= share;
        bool should_move = now_ms - item->arrived_ms >= MAX_HOLD_MS ||
                           (past_share && is_backlog(state, occupancy, item));
        bool is_about_to_start = schedule_may_start(state, occupancy, item) ||
                                 (!kept[tenant] && schedule_has_spare_for(state, occupancy, item));
        if (should_move && !is_about_to_start) {
            plan->moves[plan->move_count++] = item;
            continue;
        }
        kept[tenant] += !item->started;
        plan->holds_backlog = true;
        plan->needs_jobs_depth = now_ms < state->shared_until_ms && jobs_are_quick(state, now_ms);
    }
}

/* The fetched jobs that are here or on their way, and will take up room. */
static uint32_t count_coming(const struct inbox_state *state, const struct occupancy *occupancy)
{
    uint32_t coming = 0;
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++)
        coming += state->overflow[i].requested;
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link)
        if (item->fetched && item->state == ITEM_QUEUED && !item->started &&
            schedule_may_start(state, occupancy, item))
            coming++;
    return coming;
}

static uint32_t count_ready(const struct inbox_state *state, const struct occupancy *occupancy,
                            size_t queue)
{
    return occupancy->overflow[queue].ready + state->overflow[queue].requested;
}

/* The queue whose tenants have least goes first, and then the one that has waited longest. */
static bool precedes(const struct inbox_state *state, const struct occupancy *occupancy,
                     size_t left, size_t right)
{
    uint32_t left_has = occupancy->overflow[left].running + count_ready(state, occupancy, left);
    uint32_t right_has = occupancy->overflow[right].running + count_ready(state, occupancy, right);
    if (left_has != right_has)
        return left_has < right_has;
    return state->overflow[left].served_ms < state->overflow[right].served_ms;
}

/* How many jobs of each queue should be here before they can start. Long ones are fetched only for
 * a free slot, so that they stay where any worker can take them. */
static uint32_t count_wanted(const struct inbox_state *state, const struct occupancy *occupancy)
{
    if (jobs_are_quick(state, occupancy->now_ms))
        return 2 + (state->config->concurrency + occupancy->overlap) / 2;
    return occupancy_room(occupancy, state->config, LANE_JOBS) > count_coming(state, occupancy);
}

void overflow_plan_fetch(const struct inbox_state *state, const struct occupancy *occupancy,
                         struct overflow_plan *plan)
{
    if (!occupancy_may_fetch(occupancy, state))
        return;
    uint32_t wanted = count_wanted(state, occupancy);
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++) {
        const struct overflow_queue *queue = &state->overflow[i];
        if (queue->depth <= queue->requested || count_ready(state, occupancy, i) >= wanted)
            continue;
        if (!plan->fetches || precedes(state, occupancy, i, plan->fetch_from))
            plan->fetch_from = i;
        plan->fetches = true;
    }
}
