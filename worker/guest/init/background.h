/* The processes that a session's steps start, which run beside its turns and outlast them. */
#pragma once

#include "guest/init/background_streams.h"
#include "guest/init/init.h"
#include "guest/init/proc_status.h"
#include "guest/init/terminal.h"

struct background {
    uint64_t serial; /* 0 if the place was never used. See lineage.h. */
    pid_t pid;
    bool running, out_of_memory, timed_out;
    bool was_killed; /* By a step, or at its time limit. */
    bool has_news;   /* Since it was last read. */
    int wait_status;
    int64_t wrote_ms;
    struct alarm time_limit;
    struct terminal terminal; /* Its descriptors are -1 if it has none. */
    struct background_input input;
    struct background_output outputs[2];
};

/* Call it once, first. `on_news` is called whenever background_news has risen. */
void background_set_up(const struct init *init, void (*on_news)(void));
/* As in struct process_report. */
uint64_t background_news(void);

/* `place` is below PROCESS_PLACES. */
struct background *background_at(size_t place);
/* What was in that place is forgotten. */
MUST_CHECK bool background_start(struct background *process, const struct process_request *request,
                                 struct span fields, struct error *err);
/* For each child that init has reaped. */
void background_note_exit(pid_t pid, int wait_status);
/* Reaches all that it has started too, even once it has ended. Returns how many were alive. */
unsigned background_signal(struct background *process, int number);

/* The serial of the step from which that process descends, or 0. */
uint64_t background_serial_of(const struct proc_status *status);
