/* Attends a running program: its streams, its connections, its clock, and the worker's word. */
#pragma once

#include "guest/init/output_streams.h"
#include "guest/init/run_timer.h"

struct watch {
    struct init *init;
    struct run *run;
    struct process *process;
    struct span stdin_left;
    struct output output;
    struct timer timer;
    uint64_t small_reads;
    int64_t read_at_us;    /* Its streams are left alone until then. */
    int64_t stop_again_us; /* 0 until it has been told to stop. */
};

struct watch watch_begin(struct init *init, struct run *run, struct process *process);

enum watch_event {
    WATCH_STOP = 1, /* Time is up, or the worker said so; the report's flags say which. */
    WATCH_CHILD = 2,
    WATCH_OTHER = 4,
};

/* Waits once, and returns events for the caller to act on. `other_fd` may be -1. WATCH_STOP comes
 * again and again, for as long as the caller goes on waiting. */
unsigned watch_wait(struct watch *watch, int other_fd);

/* Notes the run's length in the report. */
void watch_stop_clock(struct watch *watch);
/* Sends what the program has written by now, and completes the report. */
void watch_end(struct watch *watch, bool has_died);
