/* How the state of a session's kernels leaves its container, and comes back.
 *
 *   worker: SAVE            ACK*
 *   init:        KERNELS   (DATA* STDOUT)*  SAVE
 *
 * A save is a side call. KERNELS has a struct kernel_status for each kernel, in the order of their
 * ids. Each that has a state then sends it in DATA, and its report in one STDOUT. ACK counts both.
 * A load is turns, and then KERNELS in the main call.
 *
 * A kernel gets the line "0 save PATH BYTES", and sends no answer. BYTES is the memory that it may
 * take. It opens the pipes PATH.report and then PATH.state, both for reading and writing so that
 * neither blocks, and gives up whenever PATH.state is gone. Its report is fields, and two NULs end
 * it. A turn with the option "load" reads the state from LOAD_PIPE, and reports to FACTS_FILE.
 *
 * With the word "names" for BYTES, a kernel writes no state, and reports all as not kept. */
#pragma once

#include "guest/frame.h"
#include "guest/layout.h"

#define LOAD_PIPE REPORT_FOLDER "/load"
#define MAX_SAVE_REPORT_BYTES (512 * KIB)
/* Two of them and a report are less than a call may leave unread. */
#define STATE_WINDOW_BYTES (512 * KIB)

enum { MAX_KERNELS = 32 };

enum report_tag {
    REPORT_PID = 'P', /* First, from a child that does the work. init may kill it. */
    REPORT_NOT_KEPT = 'N',
    REPORT_MODULE = 'M',
    REPORT_WORK = 'W', /* How many threads, tasks, timers and servers are at work in the kernel. */
    REPORT_NO_MEMORY = 'B',
    REPORT_FAILURE = 'F',
    REPORT_AGAIN = 'A', /* The load wants to start again, with the option "careful". */
    REPORT_DONE = 'D',
};

struct save_request {
    uint64_t limit_bytes; /* The container's, on memory. */
    uint64_t names_only;  /* That takes next to no memory, so it needs none to spare. */
};

struct kernel_status {
    uint64_t id, turns, has_state, is_lost;
};

/* init's last frame holds one, as a uint64_t. */
enum save_end {
    SAVE_END_WHOLE,
    SAVE_END_OVERTAKEN,
    SAVE_END_BUSY, /* It is the only frame. */
    SAVE_END_NO_MEMORY,
    SAVE_END_BROKEN, /* The kernel has died, or the pipes do not work. */
};
