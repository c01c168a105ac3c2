/* One attempt to run a job: the sandbox that it holds, and the programs that it runs there. */
#pragma once

#include "job/matcher.h"
#include "pipeline/runner.h"

/* Start with the first five members set, and end with performance_end. */
struct performance {
    const struct runner *runner;
    const struct job *job;
    const struct sandbox_spec *spec;
    int cancel_fd;
    int64_t deadline_ms; /* For compiling and all the runs together. */

    struct sandbox *box;
    bool built;
    int64_t leasing_us; /* Time spent waiting for sandboxes. */
};

struct program_input {
    struct span stdin_bytes;
    struct matcher *matcher; /* May be NULL. */
    bool wants_outputs;      /* Data, the files and figures. */
};

/* Runs the program once, from a clean state. Leases a sandbox and compiles first, unless an
 * earlier run has left both. If the compiler does not succeed, `execution` is the compiler's and
 * *compiled is false. Returns false only if the sandbox failed. */
MUST_CHECK bool performance_run(struct performance *performance, const struct program_input *input,
                                struct execution *execution, bool *compiled, struct error *err);
void performance_end(struct performance *performance);
