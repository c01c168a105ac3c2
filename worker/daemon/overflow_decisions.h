/* The inbox's decisions on which jobs move to the overflow queues, and when one comes back.
 * They change no item, take no lock and read no clock. */
#pragma once

#include "daemon/schedule.h"

enum {
    /* A slot that becomes free within this time saves the move. */
    MOVE_AFTER_MS = 100,
    /* Until then, a worker that was idle cannot tell short jobs from long ones. */
    RATE_KNOWN_AFTER_MS = 250,
    MAX_MOVES_AT_ONCE = 32,
};

struct overflow_plan {
    struct inbox_item *moves[MAX_MOVES_AT_ONCE];
    size_t move_count;
    bool holds_backlog;    /* Some job has no slot yet, and may have to move soon. */
    bool needs_jobs_depth; /* Whether it moves depends on the depth of the jobs queue. */
    bool fetches;
    size_t fetch_from; /* The number of an overflow queue. */
};

/* `connection` is the intake's present one. */
void overflow_plan_moves(const struct inbox_state *state, const struct occupancy *occupancy,
                         uint64_t connection, struct overflow_plan *plan);

/* Whether a job that the worker gives back is moved, instead of being requeued. */
bool overflow_takes_back(const struct inbox_state *state, const struct inbox_item *item,
                         const struct requeue_conditions *conditions);
/* Plans those moves, for a worker that takes no jobs. */
void overflow_plan_give_back(const struct inbox_state *state,
                             const struct requeue_conditions *conditions,
                             struct overflow_plan *plan);

void overflow_plan_fetch(const struct inbox_state *state, const struct occupancy *occupancy,
                         struct overflow_plan *plan);
