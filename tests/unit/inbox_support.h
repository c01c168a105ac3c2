/* An inbox's state, for the tests of the decisions that are made from it. */
#pragma once

#include "daemon/occupancy.h"
#include "tests/unit/support.h"

enum { NOW_MS = 50000, CONNECTION = 3, SLOTS = 3, MAX_WAITING = 2 };
/* Each is also the number of its overflow queue. */
enum tenant_number { HEAVY = 1, LIGHT, THIRD };

static struct worker_config config;
static struct inbox_state inbox;
static struct inbox_item storage[64];
static size_t stored;

static inline int set_up(void **state)
{
    (void)state;
    config = (struct worker_config){.concurrency = SLOTS,
                                    .reserved_slots = 1,
                                    .spare_slots = 1,
                                    .max_waiting = MAX_WAITING,
                                    .lookahead = 8,
                                    .delivery_timeout_s = 100};
    inbox = (struct inbox_state){.config = &config};
    TAILQ_INIT(&inbox.items);
    stored = 0;
    return 0;
}

static inline struct inbox_item *add_for(enum tenant_number tenant, enum inbox_item_state state)
{
    struct inbox_item *item = &storage[stored++];
    *item = (struct inbox_item){
        .connection = CONNECTION,
        .tenant_hash = tenant,
        .overflow_queue = tenant,
        .first_seen_ms = NOW_MS,
        .arrived_ms = NOW_MS,
        .state = state,
        .started = state != ITEM_QUEUED,
        .has_slot = state == ITEM_RUNNING,
    };
    TAILQ_INSERT_TAIL(&inbox.items, item, link);
    return item;
}

static inline struct inbox_item *add(enum lane lane, enum inbox_item_state state)
{
    struct inbox_item *item = add_for(HEAVY, state);
    item->lane = lane;
    return item;
}

/* Returns the last. */
static inline struct inbox_item *add_several(enum tenant_number tenant, enum inbox_item_state state,
                                             int count)
{
    for (int i = 1; i < count; i++)
        add_for(tenant, state);
    return add_for(tenant, state);
}

/* Such as a duplicate, which is not due to be tried again during the test. */
static inline struct inbox_item *add_waiting(enum tenant_number tenant)
{
    struct inbox_item *item = add_for(tenant, ITEM_QUEUED);
    item->started = item->waits = true;
    item->not_before_ms = (int64_t)2 * NOW_MS;
    return item;
}

static inline struct inbox_item *add_fetched(enum tenant_number tenant)
{
    struct inbox_item *item = add_for(tenant, ITEM_QUEUED);
    item->fetched = true;
    item->first_seen_ms = NOW_MS / 2;
    return item;
}

static inline void answer_lately(int jobs)
{
    for (int i = 0; i < jobs; i++)
        job_rate_add(&inbox.rate, NOW_MS);
}

/* The worker answers many jobs, and this tenant's are short. */
static inline void make_quick(enum tenant_number tenant)
{
    answer_lately(10 * SLOTS);
    inbox.overflow[tenant].short_until_ms = NOW_MS + 1;
}

/* Valid until the next call. */
static inline const struct occupancy *count_at(int64_t now_ms)
{
    static struct occupancy occupancy;
    occupancy_count(&occupancy, &inbox, now_ms);
    return &occupancy;
}
