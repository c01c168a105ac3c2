/* A session's interpreter, which lives from turn to turn.
 *
 * It writes "R" to its control socket once it has started. For a turn, it gets the line
 * "NUMBER OPTION...", finds the code, stdin and input in REPORT_FOLDER, leaves its reports there,
 * and answers "NUMBER EXIT-CODE", with " compile" if a transpiler refused the code.
 * If the first option is "env", VARIABLES_FILE has variables for that turn alone, each ended by a
 * NUL. guest/save_frames.h has how it saves and loads its state. */
#pragma once

#include "guest/init/init.h"
#include "guest/init/kernel_table.h"

/* Makes a named pipe in REPORT_FOLDER that a kernel can open but not replace. Returns it, opened
 * with `flags` and not blocking, or -1. */
int kernel_make_pipe(const char *path, int flags);

/* Runs a turn in the kernel that the request names, which it starts first if need be. It fails only
 * if that does: with ERR_NOT_FOUND for the program, and ERR_INVALID for the folder. */
MUST_CHECK bool kernel_run_turn(struct kernel_table *kernels, struct init *init, struct run *run,
                                struct error *err);
