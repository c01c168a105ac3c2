#include "daemon/side_steps.h"

enum { LEAST_MAX_RUNNING = 16, HELD_BACK_FOR_MS = 100 };

uint32_t side_steps_max_running(const struct worker_config *config)
{
    return MAX(config->concurrency, (uint32_t)LEAST_MAX_RUNNING);
}

static uint32_t max_waiting_others(const struct worker_config *config)
{
    return config->max_waiting + side_steps_max_running(config);
}

uint32_t side_steps_max_waiting(const struct worker_config *config)
{
    return config->max_waiting_reads + max_waiting_others(config);
}

static const struct side_use *use_of_tenant(const struct occupancy *occupancy,
                                            const struct inbox_item *item)
{
    return &occupancy->tenants[occupancy_tenant_index(occupancy, item)].side;
}

/* A tenant may have half of what the others leave, so some is left for one more. */
static bool is_within_share(uint32_t own, uint32_t all, uint32_t most)
{
    return own + all < most;
}

/* They would otherwise fill all that the worker may hold. A peer's step is bounded at that peer. */
static bool has_too_many_waiting(const struct worker_config *config,
                                 const struct occupancy *occupancy, const struct inbox_item *item)
{
    return config->lookahead && !item->started && !item->from_peer &&
           occupancy->side.waiting >= max_waiting_others(config) &&
           use_of_tenant(occupancy, item)->waiting >= side_steps_max_running(config);
}

bool side_step_may_start(const struct worker_config *config, const struct occupancy *occupancy,
                         const struct inbox_item *item)
{
    return is_within_share(use_of_tenant(occupancy, item)->running, occupancy->side.running,
                           side_steps_max_running(config)) &&
           !has_too_many_waiting(config, occupancy, item);
}

bool side_step_has_room_to_wait(const struct worker_config *config,
                                const struct occupancy *occupancy, const struct inbox_item *item)
{
    return is_within_share(use_of_tenant(occupancy, item)->reads, occupancy->side.reads,
                           config->max_waiting_reads);
}

/* It would come back from there only once a slot is free, so it stays while its turn may be near.
 */
bool side_step_should_move(const struct worker_config *config, const struct occupancy *occupancy,
                           const struct inbox_item *item)
{
    int64_t held_ms = occupancy->now_ms - item->arrived_ms;
    if (has_too_many_waiting(config, occupancy, item))
        return held_ms >= HELD_BACK_FOR_MS;
    return held_ms >= MAX_HOLD_MS && !side_step_may_start(config, occupancy, item);
}
