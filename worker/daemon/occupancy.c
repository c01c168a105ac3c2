#include "daemon/occupancy.h"

#include <string.h>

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

static void count_job(struct occupancy *occupancy, const struct inbox_item *item)
{
    struct tenant_use *tenant = find_or_add_tenant(occupancy, item);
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
    } else if (item->fetched && !item->started) {
        occupancy->overflow[item->overflow_queue].ready++;
    }
}

void occupancy_count(struct occupancy *occupancy, const struct inbox_state *state, int64_t now_ms)
{
    /* The tenants are cleared as they are added. */
    memset(occupancy, 0, offsetof(struct occupancy, tenants));
    occupancy->now_ms = now_ms;
    occupancy->overlap = pace_overlap(job_rate_per_period(&state->rate, now_ms),
                                      state->round_trip_us, state->config->concurrency);
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &state->items, link) {
        occupancy->fetched += item->fetched;
        occupancy->overflow[inbox_item_tenants_queue(item)].moving += item->state == ITEM_MOVING;
        bool is_active = item->state == ITEM_QUEUED || item->state == ITEM_RUNNING;
        if (is_active && item->lane != LANE_CONTROL)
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

uint32_t occupancy_max_fetched(const struct worker_config *config)
{
    uint32_t under_way = config->concurrency + pace_max_overlap(config->concurrency);
    return 2 * under_way + config->max_waiting + OVERFLOW_QUEUES;
}

bool occupancy_may_fetch(const struct occupancy *occupancy, const struct inbox_state *state)
{
    uint32_t fetched = occupancy->fetched;
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++)
        fetched += state->overflow[i].requested;
    return fetched < occupancy_max_fetched(state->config);
}
