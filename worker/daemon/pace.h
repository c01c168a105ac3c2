/* How many jobs a worker has answered lately, and how far away its database is. Reads no clock. */
#pragma once

#include "common/base.h"

enum { PACE_PERIOD_MS = 200 };

/* Start with {0}. */
struct job_rate {
    int64_t period; /* The number of the one that `current` counts. */
    uint32_t current, previous;
};

void job_rate_add(struct job_rate *rate, int64_t now_ms);
/* The jobs of this period or the last, whichever had more. */
uint32_t job_rate_per_period(const struct job_rate *rate, int64_t now_ms);

/* Follows a falling time at once and a rising one slowly, so that it shows the distance to the
 * database, and not a wait for a lock or a CPU. `round_trip_us` is 0 at first. */
int64_t pace_next_round_trip_us(int64_t round_trip_us, int64_t claim_us);

/* How many jobs to have under way beyond the slots, so that those which wait for the database
 * leave no slot idle. 0 if the database is near, or the jobs are long. */
uint32_t pace_overlap(uint32_t jobs_per_period, int64_t round_trip_us, uint32_t slots);
uint32_t pace_max_overlap(uint32_t slots);
