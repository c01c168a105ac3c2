/* Runs a job's programs in a sandbox. A program's own failure is not an error here: it is in
 * the execution. After an error the sandbox is of no more use. */
#pragma once

#include "job/matcher.h"
#include "job/result.h"
#include "sandbox/sandbox.h"

struct run_order {
    uint32_t timeout_ms;
    int cancel_fd; /* The run is killed when this becomes readable. May be -1. */
    struct span stdin_bytes;
    struct matcher *matcher; /* If set, it gets the whole of stdout. */
    size_t file_bytes;       /* Room for `data`, and for files. 0 asks for neither. */
};

/* Puts the code, files and input in a sandbox that is ready. A failure shows in the next run. */
void execute_stage(struct sandbox *box, const struct job *job);

/* After a success the files stay for execute_program, and the build until execute_forget_build. */
MUST_CHECK bool execute_compiler(struct sandbox *box, const struct job *job,
                                 const struct run_order *order, struct execution *execution,
                                 struct error *err);
MUST_CHECK bool execute_program(struct sandbox *box, const struct job *job,
                                const struct run_order *order, struct execution *execution,
                                struct error *err);
void execute_forget_build(struct sandbox *box);
