/* The inbox's decisions on which job runs next, and which goes back to the broker's queue.
 * They change no item, take no lock and read no clock. */
#pragma once

#include "daemon/occupancy.h"

enum {
    /* So that a steady stream of ordinary jobs cannot keep a bulk one past its deadline. */
    BULK_MAX_WAIT_MS = 10000,
    /* Bulk jobs that were taken ahead go back after this long, since the jobs have become slow. */
    BULK_MAX_HOLD_MS = 60000,
    /* While slots become free more often than this, waiting for one is as good as a spare. */
    SPARE_AFTER_MS = 25,
    /* Jobs stay at the worker through a short outage, which spends none of their deliveries. */
    SHORT_OUTAGE_MS = 10000,
};

struct job_start {
    struct inbox_item *item; /* NULL if no job may start. */
    bool with_slot;          /* If not, it asks for one once it is claimed. */
    bool spare_slot, spare_cpu;
    bool has_no_room_to_wait; /* It is a read that is to be refused. */
};

/* The job for a free thread. If another may start before *wake_ms, that is lowered to its time. */
struct job_start schedule_next_job(const struct inbox_state *state,
                                   const struct occupancy *occupancy, int64_t *wake_ms);
/* Whether a queued job could start without a spare slot, if it were the only one. */
bool schedule_may_start(const struct inbox_state *state, const struct occupancy *occupancy,
                        const struct inbox_item *item);
/* Whether it could on a spare slot, now or within SPARE_AFTER_MS. */
bool schedule_has_spare_for(const struct inbox_state *state, const struct occupancy *occupancy,
                            const struct inbox_item *item);
bool schedule_has_slot_for(const struct inbox_state *state, const struct occupancy *occupancy,
                           const struct inbox_item *item);

struct requeue_conditions {
    uint64_t connection; /* The intake's present one. */
    bool consuming, draining, can_publish;
    int64_t outage_ms; /* How long the present outage has lasted, or 0. */
    int64_t now_ms;
};

/* Whether the worker gives the item up without answering it. */
bool schedule_should_give_back(const struct inbox_item *item,
                               const struct requeue_conditions *conditions);
