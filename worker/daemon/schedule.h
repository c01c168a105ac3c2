/* The inbox's two decisions: which job runs next, and which goes back to the broker's queue.
 * They change no item, take no lock and read no clock. */
#pragma once

#include "daemon/inbox_item.h"

enum {
    /* So that a steady stream of ordinary jobs cannot keep a bulk one past its deadline. */
    BULK_MAX_WAIT_MS = 10000,
    /* Jobs that came back this often run one at a time, so that one that kills its worker does
     * not take the same neighbours down with it each time. */
    SUSPECT_REDELIVERIES = 2,
    /* Jobs stay at the worker through a short outage, which spends none of their deliveries. */
    SHORT_OUTAGE_MS = 10000,
};

/* The job for a free slot, or NULL. `items` are in order of arrival. If a delayed job may run
 * before *wake_ms, that is lowered to its time. */
struct inbox_item *schedule_next_job(const struct inbox_items *items,
                                     const struct worker_config *config, int64_t now_ms,
                                     int64_t *wake_ms);

struct requeue_conditions {
    uint64_t connection; /* The intake's present one. */
    bool consuming, draining;
    int64_t outage_ms; /* How long the present outage has lasted, or 0. */
};

/* Whether the worker gives the item up without answering it. */
bool schedule_should_give_back(const struct inbox_item *item,
                               const struct requeue_conditions *conditions);
