/* Attends a running program: its streams, its connections, its clock, and the worker's word. */
#pragma once

#include "guest/init/init.h"

struct watch {
    struct init *init;
    struct errand *errand;
    struct process *process;
    struct span stdin_left;
    struct buf tails[2];
    int64_t started_us, deadline_ms;
    uint64_t cpu_before_us;
};

struct watch watch_begin(struct init *init, struct errand *errand, struct process *process);

enum watch_event {
    WATCH_STOP = 1, /* Time is up, or the worker said so; the report's flags say which. */
    WATCH_CHILD = 2,
    WATCH_OTHER = 4,
};

/* Waits once, and returns events for the caller to act on. `other_fd` may be -1. WATCH_STOP comes
 * again and again, for as long as the caller goes on waiting. */
unsigned watch_wait(struct watch *watch, int other_fd);

/* Sends what the program has written by now, and completes the report's usage. */
void watch_end(struct watch *watch);
