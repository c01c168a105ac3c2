/* Has the kernels save their state, one save at a time, and passes it on. guest/save_frames.h has
 * the protocol. It stops a save before that takes the session's last memory. */
#pragma once

#include "guest/init/kernel.h"
#include "guest/init/session_idle.h"
#include "guest/init/watches.h"
#include "guest/save_frames.h"

struct state_save {
    struct init *init;
    struct kernel_table *kernels;
    struct idle_watch *idle;
    const bool *turn_runs;

    uint32_t call; /* MAIN_CALL if nobody waits for it. What still comes is then dropped. */
    struct save_request request;
    struct kernel_status statuses[MAX_KERNELS];
    size_t status_count, next_status;
    uint64_t sent_bytes, acknowledged_bytes;

    struct kernel *kernel; /* The one at work, or NULL. */
    pid_t kernel_pid, child_pid;
    unsigned long serial, kernel_turns;
    struct watch state, report, timer;
    struct buf fields;
    bool has_reported;
    int64_t kernel_cpu_us, session_cpu_us; /* When the kernel began. */
};

/* Borrows all of them. */
struct state_save state_save_create(struct init *init, struct kernel_table *kernels,
                                    struct idle_watch *idle, const bool *turn_runs);

/* Takes any frame of a side call, and ignores those that are not for a save. */
void state_save_take(struct state_save *save, uint32_t call, struct frame frame);
/* Ends any save, since a step is about to need the kernels or the memory. */
void state_save_overtake(struct state_save *save);

/* Takes FRAME_KERNELS, after a load. */
void state_save_resume(struct state_save *save, struct frame *frame);
