/* Enforces a run's time limits: samples the program for its clock, and reports progress. */
#pragma once

#include "guest/init/init.h"
#include "guest/init/thrashing.h"
#include "guest/run_clock.h"

struct time_limit {
    struct init *init;
    const struct run_request *request;
    struct run_clock clock;
    uint64_t cpu_before_us;
    int64_t own_cpu_before_us;
    uint64_t program_cpu_us;   /* At the last sample. */
    unsigned runnable_threads; /* At the last sample. */
    int64_t install_wait_us;   /* Spent waiting for packages, and not counted. */
    int64_t sample_at_us;
    struct run_progress reported;
    struct thrashing thrashing;
    int64_t memory_sampled_us;
};

struct time_limit time_limit_start(struct init *init, const struct run_request *request);

/* Says whether the program has been waiting for the worker or its peer since the last sample. */
typedef bool waits_on_streams(void *context, bool is_runnable);

/* Call at `sample_at_us`. Returns the enum run_flag that end the run, or 0 if it may go on. */
uint64_t time_limit_sample(struct time_limit *timer, waits_on_streams *waits, void *context);

/* How long others have kept the program from a CPU, by now. */
uint64_t time_limit_wait_us(struct time_limit *timer);
/* Call once the program has ended. */
void time_limit_report_cpu(const struct time_limit *timer, struct run_report *report);
