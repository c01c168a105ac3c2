#include "daemon/schedule.h"

struct running_jobs {
    size_t bulk, suspects;
};

static bool is_suspect(const struct inbox_item *item)
{
    return item->delivery.redeliveries >= SUSPECT_REDELIVERIES;
}

static struct running_jobs count_running(const struct inbox_items *items)
{
    struct running_jobs running = {0};
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, items, link) {
        if (item->state != ITEM_RUNNING)
            continue;
        if (item->lane == LANE_BULK)
            running.bulk++;
        if (is_suspect(item))
            running.suspects++;
    }
    return running;
}

static bool may_take_slot(const struct inbox_item *item, struct running_jobs running,
                          const struct worker_config *config)
{
    if (item->state != ITEM_QUEUED || item->lane == LANE_CONTROL)
        return false;
    if (item->lane == LANE_BULK && running.bulk >= config->concurrency - config->reserved_slots)
        return false;
    return !is_suspect(item) || running.suspects == 0;
}

struct inbox_item *schedule_next_job(const struct inbox_items *items,
                                     const struct worker_config *config, int64_t now_ms,
                                     int64_t *wake_ms)
{
    struct running_jobs running = count_running(items);
    struct inbox_item *first_bulk = NULL;
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, items, link) {
        if (!may_take_slot(item, running, config))
            continue;
        if (item->not_before_ms > now_ms)
            *wake_ms = MIN(*wake_ms, item->not_before_ms);
        else if (item->lane == LANE_JOBS || now_ms - item->arrived_ms > BULK_MAX_WAIT_MS)
            return item;
        else if (!first_bulk)
            first_bulk = item;
    }
    return first_bulk;
}

bool schedule_should_give_back(const struct inbox_item *item,
                               const struct requeue_conditions *conditions)
{
    if (item->state != ITEM_QUEUED)
        return false;
    /* A control message's queue ends with the connection, so it would not come again. */
    if (item->lane == LANE_CONTROL)
        return conditions->draining;
    /* The broker has already put the jobs of a lost connection back. */
    if (item->connection != conditions->connection)
        return true;
    /* With a consumer still there, a job that went back would only come here again. */
    if (conditions->consuming)
        return false;
    return conditions->draining || conditions->outage_ms > SHORT_OUTAGE_MS;
}
