/* A session's interpreter, which lives from turn to turn.
 *
 * It writes "R" to its control socket once it has started. For a turn, it gets the line
 * "NUMBER OPTION...", finds the code, stdin and input in REPORT_FOLDER, leaves its reports there,
 * and answers "NUMBER EXIT-CODE", with " compile" if a transpiler refused the code.
 * guest/save_frames.h has how it saves and loads its state. */
#pragma once

#include "guest/init/init.h"

/* Start with {.process = NO_PROCESS}. */
struct kernel {
    struct process process;
    unsigned long turns;
    bool lost; /* It has died, and no report has said so yet. */
    uint64_t wait_status;
};

/* Reaps children, and notes the end of any of the kernels. */
void kernels_reap(struct kernel *kernels, size_t count);

/* Makes a named pipe in REPORT_FOLDER that a kernel can open but not replace. Returns it, opened
 * with `flags` and not blocking, or -1. */
int kernel_make_pipe(const char *path, int flags);

/* Runs a turn in kernels[which], which it starts first if need be; it fails only if that does. */
MUST_CHECK bool kernel_run_turn(struct kernel *kernels, size_t count, size_t which,
                                struct init *init, struct run *run, struct error *err);
