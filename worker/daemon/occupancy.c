#include "daemon/occupancy.h"

#include <string.h>

/* At this many for each slot, a job that waits at the worker soon has one. */
enum { QUICK_JOBS_PER_PERIOD = 2 };

size_t occupancy_tenant_index(const struct occupancy *occupancy, const struct inbox_item *item)
{
    size_t index = 0;
    while (index < occupancy->tenant_count && occupancy->tenants[index].hash != item->tenant_hash)
        index++;
    return MIN(index, (size_t)MAX_COUNTED_TENANTS - 1);
}

static struct tenant_use *find_or_add_tenant(struct occupancy *occupancy,
                                             const struct inbox_item *item)
{
    size_t index = occupancy_tenant_index(occupancy, item);
    if (index == occupancy->tenant_count)
        occupancy->tenants[occupancy->tenant_count++] =
            (struct tenant_use){.hash = item->tenant_hash};
    return &occupancy->tenants[index];
}

static void count_running(struct occupancy *occupancy, const struct inbox_item *item)
{
    bool bulk = item->lane == LANE_BULK;
    occupancy->running++;
    occupancy->running_bulk += bulk;
    occupancy->running_suspects += inbox_item_is_suspect(item);
    occupancy->slots += item->has_slot;
    occupancy->bulk_slots += item->has_slot && bulk;
    occupancy->overflow[item->overflow_queue].running++;
}

static void add_side_step(struct side_use *use, const struct inbox_item *item)
{
    use->running += item->state == ITEM_RUNNING;
    if (item->is_waiting_read)
        use->reads += item->started && !item->delivery.sleep.has_no_room;
    else
        use->waiting += item->waits;
}

static void count_side_step(struct occupancy *occupancy, const struct inbox_item *item)
{
    add_side_step(&occupancy->side, item);
    add_side_step(&find_or_add_tenant(occupancy, item)->side, item);
    occupancy->running_suspects += item->state == ITEM_RUNNING && inbox_item_is_suspect(item);
}

static void count_job(struct occupancy *occupancy, const struct inbox_item *item)
{
    struct tenant_use *tenant = find_or_add_tenant(occupancy, item);
    occupancy->tenants_with_jobs += !tenant->has_jobs;
    tenant->has_jobs = true;
    tenant->started += item->started;
    if (item->waits && item->lane == LANE_JOBS) {
        tenant->waiting++;
        occupancy->waiting++;
    }
    if (item->state == ITEM_RUNNING) {
        tenant->running++;
        count_running(occupancy, item);
    } else if (item->awaits_slot) {
        occupancy->claimed[item->lane]++;
    } else if (inbox_item_leads_backlog(item) && !item->started) {
        occupancy->overflow[item->overflow_queue].ready++;
    }
}

void occupancy_count(struct occupancy *occupancy, const struct inbox_state *state, int64_t now_ms)
{
    /* The tenants are cleared as they are added. */
    memset(occupancy, 0, offsetof(struct occupancy, tenants));
    occupancy->now_ms = now_ms;
    uint32_t answered = job_rate_per_period(&state->rate, now_ms);
    occupancy->overlap = pace_overlap(answered, state->round_trip_us, state->config->concurrency);
    occupancy->jobs_are_quick = answered >= QUICK_JOBS_PER_PERIOD * state->config->concurrency;
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++)
        occupancy->overflow[i].is_quick =
            occupancy->jobs_are_quick && now_ms < state->overflow[i].short_until_ms;
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link) {
        occupancy->fetched += item->fetched && !(item->is_waiting_read && item->waits);
        occupancy->overflow[inbox_item_tenants_queue(item)].moving += item->state == ITEM_MOVING;
        if (item->state == ITEM_QUEUED || item->state == ITEM_MOVING)
            occupancy->queued_bytes += item->message.body.len;
        bool is_active = item->state == ITEM_QUEUED || item->state == ITEM_RUNNING;
        if (is_active && item->is_side_step)
            count_side_step(occupancy, item);
        else if (is_active && item->lane != LANE_CONTROL)
            count_job(occupancy, item);
    }
}

static uint32_t left_of(uint32_t most, uint32_t used)
{
    return most - MIN(used, most);
}

uint32_t occupancy_room(const struct occupancy *occupancy, const struct worker_config *config,
                        enum lane lane)
{
    uint32_t most = config->concurrency + occupancy->overlap;
    uint32_t room = left_of(most, occupancy->running + occupancy->claimed[lane]);
    if (lane != LANE_BULK)
        return room;
    return MIN(room, left_of(most - config->reserved_slots,
                             occupancy->running_bulk + occupancy->claimed[lane]));
}

bool occupancy_queue_precedes(const struct occupancy *occupancy, const struct inbox_state *state,
                              size_t left, size_t right)
{
    if (occupancy->overflow[left].running != occupancy->overflow[right].running)
        return occupancy->overflow[left].running < occupancy->overflow[right].running;
    return state->overflow[left].served_ms < state->overflow[right].served_ms;
}

bool occupancy_is_behind_backlog(const struct occupancy *occupancy, const struct inbox_state *state,
                                 const struct inbox_item *item)
{
    size_t queue = item->overflow_queue;
    return state->overflow[queue].tenant_hash == item->tenant_hash &&
           !inbox_item_leads_backlog(item) &&
           (state->overflow[queue].depth || occupancy->overflow[queue].moving);
}

/* The broker sends a consumer its whole prefetch at once, so the number must suit the jobs' size
 * beforehand. It goes by halves, since each change takes a new consumer. */
uint32_t occupancy_lookahead(const struct occupancy *occupancy, const struct inbox_state *state)
{
    if (!state->largest_bytes || occupancy->queued_bytes > MAX_QUEUED_BYTES)
        return 0;
    uint32_t count = state->config->lookahead;
    while (count > 1 && count * state->largest_bytes > MAX_QUEUED_BYTES)
        count /= 2;
    return count;
}

static uint32_t count_requested(const struct inbox_state *state)
{
    uint32_t requested = 0;
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++)
        requested += state->overflow[i].requested;
    return requested;
}

bool occupancy_may_fetch_ahead(const struct occupancy *occupancy, const struct inbox_state *state)
{
    size_t coming_bytes = (count_requested(state) + 1) * state->largest_bytes;
    return occupancy->queued_bytes + coming_bytes <= MAX_QUEUED_BYTES;
}

uint32_t occupancy_max_fetched(const struct worker_config *config)
{
    uint32_t under_way = config->concurrency + pace_max_overlap(config->concurrency);
    return 2 * under_way + config->max_waiting + OVERFLOW_QUEUES;
}

bool occupancy_may_fetch(const struct occupancy *occupancy, const struct inbox_state *state)
{
    return occupancy->fetched + count_requested(state) < occupancy_max_fetched(state->config);
}
