/* Keeps a replay in step with the processes of its original. What one read returns depends on
 * timing, so a replay reads until it is as far as the original was, and compares only the whole
 * output of a process that has ended by itself. These functions read no clock. */
#pragma once

#include "db/audit_read.h"
#include "job/result_view.h"

enum { MAX_FOLLOWED_PROCESSES = 64 };

/* What has been read of a process. */
struct process_transcript {
    struct buf streams[STREAM_COUNT];
    uint64_t lines; /* Of both streams, with any that has only begun. */
    bool is_in_line[STREAM_COUNT];
    bool has_gap, has_ended;
};

/* A moment in the original, by the audit's clock, and the same in the replay, by clock_ms. */
struct paired_time {
    int64_t original_ms, replay_ms;
};

struct followed_process {
    char *name; /* NULL if the place is free. */
    bool has_terminal, was_signalled;
    struct paired_time prompted; /* Its latest start, write or signal. */
    struct process_transcript original, replay;
};

/* Start with {0}. */
struct replay_processes {
    struct followed_process *followed; /* MAX_FOLLOWED_PROCESSES of them, or NULL. */
    struct paired_time prompted;       /* The latest of any. */
    int64_t read_run, read_until_ms;   /* The read that is being repeated. */
};

/* When the step may be sent. A client gives a server time to start, so a replay must too. */
int64_t processes_due_ms(const struct replay_processes *processes, const struct record *step);
/* The `wait_ms` with which to repeat a process.start. */
int64_t processes_start_wait_ms(const struct record *start);
/* For a process.read that is about to be sent: its `wait_ms`. */
int64_t processes_begin_read(struct replay_processes *processes, const struct record *read,
                             bool is_beside_turn, int64_t now_ms);
/* For each step that went well in the replay. False if it is a read that must be sent again. */
bool processes_take_result(struct replay_processes *processes, const struct record *step,
                           const struct result_view *result, int64_t now_ms);
/* If the step is the read that found the original's end, and no step had signalled it. Or NULL. */
const struct followed_process *processes_find_ended(const struct replay_processes *processes,
                                                    const struct record *step);
/* Once the step has been compared. */
void processes_end_step(struct replay_processes *processes, const struct record *step);
bool processes_may_run(const struct replay_processes *processes);
/* For when the session's container ends. They can be used again. */
void processes_forget(struct replay_processes *processes);
