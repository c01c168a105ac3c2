#include "daemon/overflow_decisions.h"

#include "daemon/side_steps.h"

/* A job keeps its place for at most this part of worker.delivery_timeout_s. */
enum { HOLD_TIMEOUT_DIVISOR = 4 };

static bool can_be_copied(const struct inbox_item *item, uint64_t connection)
{
    return item->state == ITEM_QUEUED && !item->from_peer && item->connection == connection &&
           broker_can_move(&item->message);
}

/* One that has begun stays, since it may hold a session or await a peer's answer. A mere claim ends
 * by itself once the job has left. */
static bool is_movable(const struct inbox_item *item, uint64_t connection)
{
    return can_be_copied(item, connection) && (!item->started || item->awaits_slot);
}

static bool moves_are_on(const struct inbox_state *state, int64_t now_ms)
{
    return state->config->lookahead && now_ms >= state->moves_resume_ms;
}

/* Moving a short job costs a noticeable part of running it. So that is done only if another tenant
 * has been seen, whose job may be behind a long queue. */
static bool moving_pays(const struct inbox_state *state, const struct occupancy *occupancy)
{
    int64_t now_ms = occupancy->now_ms;
    uint32_t answered = job_rate_per_period(&state->rate, now_ms);
    if (now_ms < state->shared_until_ms)
        return !occupancy->jobs_are_quick || state->jobs_depth > answered;
    return now_ms - state->busy_since_ms >= RATE_KNOWN_AFTER_MS &&
           answered <= state->config->concurrency;
}

static bool queue_has_jobs(const struct inbox_state *state, const struct occupancy *occupancy,
                           size_t queue)
{
    return state->overflow[queue].depth || occupancy->overflow[queue].moving;
}

static bool is_backlog(const struct inbox_state *state, const struct occupancy *occupancy,
                       const struct inbox_item *item, bool past_share)
{
    if (inbox_item_leads_backlog(item) || item->started || !moving_pays(state, occupancy))
        return false;
    if (!past_share)
        return occupancy_is_behind_backlog(occupancy, state, item);
    return occupancy->now_ms - item->arrived_ms >= MOVE_AFTER_MS || occupancy->jobs_are_quick ||
           queue_has_jobs(state, occupancy, item->overflow_queue);
}

/* A move would put a job that was kept or fetched behind newer ones. So it stays while its queue
 * has jobs, which also means that no worker is idle for want of it. A suspect does not, since it
 * may be unable to use a free slot, and its queue would wait behind it. */
static bool has_waited_too_long(const struct inbox_state *state, const struct occupancy *occupancy,
                                const struct inbox_item *item, bool past_share)
{
    int64_t held_ms = occupancy->now_ms - item->arrived_ms;
    int64_t longest_ms = (int64_t)state->config->delivery_timeout_s * 1000 / HOLD_TIMEOUT_DIVISOR;
    bool keeps_place = (inbox_item_leads_backlog(item) || !past_share) &&
                       queue_has_jobs(state, occupancy, item->overflow_queue) &&
                       !inbox_item_is_suspect(item) && held_ms < longest_ms;
    return held_ms >= MAX_HOLD_MS && !keeps_place;
}

static void plan_side_step(const struct inbox_state *state, const struct occupancy *occupancy,
                           struct inbox_item *item, struct overflow_plan *plan)
{
    if (side_step_should_move(state->config, occupancy, item))
        plan->moves[plan->move_count++] = item;
    else
        plan->holds_backlog = true;
}

void overflow_plan_moves(const struct inbox_state *state, const struct occupancy *occupancy,
                         uint64_t connection, struct overflow_plan *plan)
{
    int64_t now_ms = occupancy->now_ms;
    if (!moves_are_on(state, now_ms) || !occupancy->tenant_count)
        return;
    uint32_t tenants = MAX((uint32_t)occupancy->tenants_with_jobs, 1U);
    uint32_t share = MAX(state->config->concurrency / tenants, 1U);
    uint32_t kept[MAX_COUNTED_TENANTS] = {0};
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link) {
        if (item->lane != LANE_JOBS || !is_movable(item, connection) ||
            plan->move_count == MAX_MOVES_AT_ONCE)
            continue;
        if (item->is_side_step) {
            plan_side_step(state, occupancy, item, plan);
            continue;
        }
        size_t tenant = occupancy_tenant_index(occupancy, item);
        bool past_share = occupancy->tenants[tenant].started + kept[tenant] >= share;
        bool should_move = has_waited_too_long(state, occupancy, item, past_share) ||
                           is_backlog(state, occupancy, item, past_share);
        bool is_about_to_start = schedule_may_start(state, occupancy, item) ||
                                 (!kept[tenant] && schedule_has_spare_for(state, occupancy, item));
        if (should_move && !is_about_to_start) {
            plan->moves[plan->move_count++] = item;
            continue;
        }
        kept[tenant] += !item->started;
        plan->holds_backlog = true;
        plan->needs_jobs_depth = now_ms < state->shared_until_ms && occupancy->jobs_are_quick;
    }
}

/* The broker counts a requeue as a delivery, which puts a turn with no id in doubt, and soon makes
 * any job a suspect. That is the lesser harm only where a job would lose its place or its lane. */
bool overflow_takes_back(const struct inbox_state *state, const struct inbox_item *item,
                         const struct requeue_conditions *conditions)
{
    if (!conditions->can_publish || conditions->consuming)
        return false;
    if (item->is_step)
        return conditions->now_ms >= state->moves_resume_ms &&
               can_be_copied(item, conditions->connection);
    return moves_are_on(state, conditions->now_ms) && is_movable(item, conditions->connection) &&
           item->lane == LANE_JOBS && !inbox_item_leads_backlog(item);
}

void overflow_plan_give_back(const struct inbox_state *state,
                             const struct requeue_conditions *conditions,
                             struct overflow_plan *plan)
{
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link)
        if (plan->move_count < MAX_MOVES_AT_ONCE && schedule_should_give_back(item, conditions) &&
            overflow_takes_back(state, item, conditions))
            plan->moves[plan->move_count++] = item;
}

/* Whether the quick jobs of `other` leave a free slot to `queue`. */
static bool gives_way(const struct inbox_state *state, const struct occupancy *occupancy,
                      size_t other, size_t queue)
{
    return occupancy->overflow[other].is_quick &&
           occupancy_queue_precedes(occupancy, state, queue, other);
}

/* The jobs that are here or on their way, and will take up room before one from `queue`. */
static uint32_t count_coming(const struct inbox_state *state, const struct occupancy *occupancy,
                             size_t queue)
{
    uint32_t coming = 0;
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++)
        if (!gives_way(state, occupancy, i, queue))
            coming += state->overflow[i].requested;
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link)
        if (inbox_item_leads_backlog(item) && item->state == ITEM_QUEUED && !item->started &&
            !gives_way(state, occupancy, item->overflow_queue, queue) &&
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

/* How many jobs of the queue should be here before they can start. Long ones are fetched only for
 * a free slot, so that they stay where any worker can take them. */
static uint32_t count_wanted(const struct inbox_state *state, const struct occupancy *occupancy,
                             size_t queue)
{
    if (occupancy->overflow[queue].is_quick && occupancy_may_fetch_ahead(occupancy, state))
        return 2 + (state->config->concurrency + occupancy->overlap) / 2;
    return occupancy_room(occupancy, state->config, LANE_JOBS) >
           count_coming(state, occupancy, queue);
}

void overflow_plan_fetch(const struct inbox_state *state, const struct occupancy *occupancy,
                         struct overflow_plan *plan)
{
    if (!occupancy_may_fetch(occupancy, state))
        return;
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++) {
        const struct overflow_queue *queue = &state->overflow[i];
        if (queue->depth <= queue->requested ||
            count_ready(state, occupancy, i) >= count_wanted(state, occupancy, i))
            continue;
        if (!plan->fetches || precedes(state, occupancy, i, plan->fetch_from))
            plan->fetch_from = i;
        plan->fetches = true;
    }
}
