#include "sandbox/pool_decisions.h"

#include <string.h>

static bool is_unused(const struct pooled_container *container)
{
    return !*container->tenant;
}

static bool is_full(const struct pool_state *pool)
{
    return pool->count >= pool->config->max_containers;
}

bool pool_can_serve(const struct pooled_container *container, const struct lease_request *request)
{
    if (container->state == POOLED_RETIRING || container->single_use)
        return false;
    if (!is_unused(container) && strcmp(container->tenant, request->tenant) != 0)
        return false;
    if (request->fresh && (container->runs || container->state == POOLED_LEASED))
        return false;
    return spec_equal(&container->spec, request->spec);
}

/* Best is one that is ready and already the tenant's, which leaves the unused ones for those who
 * need them. Among those it is the most recently used, so that a surplus stays idle and retires.
 * Next is an unused one, and last the one that has been resetting longest. */
struct pooled_container *pool_choose_idle(const struct pool_state *pool,
                                          const struct lease_request *request)
{
    struct pooled_container *unused = NULL;
    struct pooled_container *resetting = NULL;
    for (struct pooled_container *container = TAILQ_LAST(&pool->containers, pooled_list); container;
         container = TAILQ_PREV(container, pooled_list, link)) {
        if (container->state != POOLED_IDLE || container->failed ||
            !pool_can_serve(container, request))
            continue;
        if (container->resetting)
            resetting = container;
        else if (!is_unused(container))
            return container;
        else if (!unused)
            unused = container;
    }
    return unused ?: resetting;
}

static struct pooled_container *find_unawaited_start(const struct pool_state *pool,
                                                     const struct lease_request *request)
{
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->containers, link)
        if (container->state == POOLED_STARTING && !container->waiter &&
            pool_can_serve(container, request))
            return container;
    return NULL;
}

static struct pooled_container *least_recently_used(const struct pool_state *pool,
                                                    enum pooled_state state)
{
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->containers, link)
        if (container->state == state)
            return container;
    return NULL;
}

static bool any_can_serve(const struct pool_state *pool, const struct lease_request *request)
{
    const struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->containers, link)
        if (pool_can_serve(container, request))
            return true;
    return false;
}

struct miss_plan pool_plan_miss(const struct pool_state *pool, const struct lease_request *request)
{
    if (request->only_existing)
        return (struct miss_plan){.action = any_can_serve(pool, request) ? MISS_WAIT : MISS_FAIL};
    struct pooled_container *starting = find_unawaited_start(pool, request);
    if (starting)
        return (struct miss_plan){.action = MISS_AWAIT_START, .container = starting};
    if (!is_full(pool))
        return (struct miss_plan){.action = MISS_START};
    /* One that is retiring is about to make space, so no other need go. */
    if (least_recently_used(pool, POOLED_RETIRING))
        return (struct miss_plan){.action = MISS_WAIT};
    struct pooled_container *idle = least_recently_used(pool, POOLED_IDLE);
    if (idle)
        return (struct miss_plan){.action = MISS_EVICT, .container = idle};
    return (struct miss_plan){.action = MISS_WAIT};
}

/* They are started one at a time. */
bool pool_should_warm(const struct pool_state *pool, const struct lease_request *request,
                      size_t wanted)
{
    if (!pool->refill || is_full(pool))
        return false;
    size_t count = 0;
    const struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->containers, link) {
        if (!pool_can_serve(container, request))
            continue;
        if (container->state == POOLED_STARTING)
            return false;
        count++;
    }
    return count < wanted;
}

bool pool_should_refill(const struct pool_state *pool, const struct pooled_container *leased,
                        const struct lease_request *request)
{
    /* This job must wait for the last one's reset. With one more than the slots, none has to. */
    if (leased->resetting)
        return pool_should_warm(pool, request, pool->slots + 1);
    /* A fresh job uses its container up. */
    return request->fresh && pool_should_warm(pool, request, 1);
}

bool pool_should_replace(const struct pool_state *pool, const struct pooled_container *retired)
{
    /* One for a single use was replaced as it was leased. */
    if (retired->single_use)
        return false;
    struct lease_request next = {.spec = &retired->spec, .tenant = retired->tenant};
    return pool_should_warm(pool, &next, 1);
}

static bool is_past_use(const struct pool_config *config, const struct pooled_container *container,
                        int64_t now_ms)
{
    return container->failed || container->runs >= config->max_runs ||
           now_ms - container->started_ms >= (int64_t)config->max_age_s * 1000;
}

bool pool_should_retire_released(const struct pool_state *pool,
                                 const struct pooled_container *container, int64_t now_ms)
{
    return container->single_use || is_past_use(pool->config, container, now_ms);
}

bool pool_should_retire_idle(const struct pool_state *pool,
                             const struct pooled_container *container, int64_t now_ms)
{
    if (container->state != POOLED_IDLE || container->resetting)
        return false;
    return is_past_use(pool->config, container, now_ms) ||
           now_ms - container->idle_since_ms > (int64_t)pool->config->max_idle_s * 1000;
}
