/* Lets no more runs compute at once than the engine has CPUs, so that a program which reads the
 * time itself sees what it would on an idle machine. Safe from any thread. */
#pragma once

#include <sys/queue.h>

#include "common/base.h"

struct cpu_queue;

/* A job's position in the queue. Start with the first two members set. */
struct cpu_claim {
    struct cpu_queue *queue;
    bool bulk; /* Runs that are not bulk never wait for one that is. */

    TAILQ_ENTRY(cpu_claim) link;
    uint32_t demand; /* In hundredths of a CPU. */
    bool queued, running;
    int64_t since_ms; /* When it began to wait, or to run. */
};

enum {
    /* A claim counts for this long, so that a short job never waits out a long one. */
    CPU_CLAIM_MS = 5000,
    /* Further runs share a claim for this long, so that short cases need not each wait in line. */
    CPU_SLICE_MS = 1000,
};

struct cpu_queue *cpu_queue_create(void);
/* Every claim must have ended. Accepts NULL. */
void cpu_queue_free(struct cpu_queue *queue);

/* For a run that is about to start, under that `cpus` limit. Goes to the end of the queue,
 * unless the claim has some of its slice left. */
void cpu_claim_begin(struct cpu_claim *claim, double cpus, int64_t now_ms);
/* Starts the run if its turn has come and enough of `cpus` is free. */
bool cpu_claim_try_start(struct cpu_claim *claim, uint32_t cpus, int64_t now_ms);
/* Waits for that. It gives up, and starts the run regardless, at the deadline or once `cancel_fd`
 * is readable. */
void cpu_claim_wait(struct cpu_claim *claim, uint32_t cpus, int cancel_fd, int64_t deadline_ms);
/* A run that only waits gives its CPU up this way. */
void cpu_claim_set_demand(struct cpu_claim *claim, uint32_t demand);
/* Accepts a claim that has not begun. */
void cpu_claim_end(struct cpu_claim *claim);
