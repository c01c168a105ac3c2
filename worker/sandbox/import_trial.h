/* Tries a list of imports out in one of the tenant's sandboxes, to learn which of them a fork
 * server can load without a job noticing. guest/python/sandq_trial does the work. */
#pragma once

#include "sandbox/cpu_queue.h"
#include "sandbox/import_list.h"
#include "sandbox/pool.h"

/* A fork server must save each job this much CPU time. */
enum { LEAST_SAVING_US = 3000 };

struct import_trial {
    const struct language *language;
    char tenant[MAX_ID_BYTES + 1];
    struct sandbox_spec spec; /* Of the jobs that made the imports. */
    struct import_list imports;
};

/* What a fork server can load. All zero if that is nothing. */
struct import_plan {
    struct import_list imports;
    struct preload preload; /* The spec's, and then the steps that load the imports. */
    uint64_t cpu_us, memory_kb;
};

/* Takes its turn for a CPU like a job, and puts what it used in *cpu_ms. Gives up once `stop_fd` is
 * readable. */
MUST_CHECK bool import_trial_run(const struct import_trial *trial, struct pool *pool,
                                 struct cpu_queue *cpu_queue, int stop_fd, struct import_plan *plan,
                                 int64_t *cpu_ms, struct error *err);

/* The modules whose place among a program's imports does not matter. */
struct strings plain_modules_of(const struct language *language);
