#include "daemon/pace.h"

enum {
    /* A claim and a record, and one more so that the overlap can grow with the rate. */
    ROUND_TRIPS_PER_JOB = 3,
    MAX_OVERLAP_PER_SLOT = 3,
    /* Below this, the time is the database's own work, which more jobs would only compete with. */
    NEAR_ROUND_TRIP_US = 1500,
    SAMPLES_TO_DOUBLE = 64,
};

void job_rate_add(struct job_rate *rate, int64_t now_ms)
{
    int64_t period = now_ms / PACE_PERIOD_MS;
    if (period != rate->period)
        *rate = (struct job_rate){.period = period,
                                  .previous = period == rate->period + 1 ? rate->current : 0};
    rate->current++;
}

uint32_t job_rate_per_period(const struct job_rate *rate, int64_t now_ms)
{
    int64_t period = now_ms / PACE_PERIOD_MS;
    if (period == rate->period)
        return MAX(rate->current, rate->previous);
    return period == rate->period + 1 ? rate->current : 0;
}

int64_t pace_next_round_trip_us(int64_t round_trip_us, int64_t claim_us)
{
    if (round_trip_us == 0)
        return claim_us;
    return MIN(claim_us, round_trip_us + round_trip_us / SAMPLES_TO_DOUBLE + 1);
}

uint32_t pace_max_overlap(uint32_t slots)
{
    return MAX_OVERLAP_PER_SLOT * slots;
}

uint32_t pace_overlap(uint32_t jobs_per_period, int64_t round_trip_us, uint32_t slots)
{
    /* With fewer jobs than slots, one slow claim could pass for a distance. */
    if (round_trip_us < NEAR_ROUND_TRIP_US || jobs_per_period <= slots / 2 + 1)
        return 0;
    int64_t waited_us = (int64_t)jobs_per_period * ROUND_TRIPS_PER_JOB * round_trip_us;
    return (uint32_t)MIN(waited_us / ((int64_t)PACE_PERIOD_MS * 1000), pace_max_overlap(slots));
}
