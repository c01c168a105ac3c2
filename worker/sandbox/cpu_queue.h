/* Lets no more runs compute at once than the engine has CPUs, so that a program which reads the
 * time itself sees what it would on an idle machine. Safe from any thread. */
#pragma once

#include <sys/queue.h>

#include "common/base.h"

struct cpu_queue;

/* A run never waits for one of a lower priority. */
enum cpu_priority {
    CPU_BULK = -1,
    CPU_ORDINARY,
    CPU_SPARE, /* Of a tenant that has nothing else running, beside others that have much. */
};

/* A job's position in the queue. Start with the first two members set. */
struct cpu_reservation {
    struct cpu_queue *queue;
    enum cpu_priority priority;

    TAILQ_ENTRY(cpu_reservation) link;
    uint32_t demand; /* In hundredths of a CPU. */
    bool queued, running;
    int64_t since_ms; /* When it began to wait, or to run. */
};

enum {
    /* A reservation counts for this long, so that a short job never waits out a long one. */
    CPU_RESERVATION_MS = 5000,
    /* Further runs share a reservation for this long, so that short cases need not each wait in
       line. */
    CPU_SLICE_MS = 1000,
};

struct cpu_queue *cpu_queue_create(void);
/* Every reservation must have ended. Accepts NULL. */
void cpu_queue_free(struct cpu_queue *queue);

/* For a run that is about to start, under that `cpus` limit. Goes to the end of the queue,
 * unless the reservation has some of its slice left. */
void cpu_reservation_begin(struct cpu_reservation *reservation, double cpus, int64_t now_ms);
/* Starts the run if its turn has come and enough of `cpus` is free. */
bool cpu_reservation_try_start(struct cpu_reservation *reservation, uint32_t cpus, int64_t now_ms);
/* Waits for that. It gives up, and starts the run regardless, at the deadline or once `cancel_fd`
 * is readable. */
void cpu_reservation_wait(struct cpu_reservation *reservation, uint32_t cpus, int cancel_fd,
                          int64_t deadline_ms);
/* A run that only waits gives its CPU up this way. */
void cpu_reservation_set_demand(struct cpu_reservation *reservation, uint32_t demand);
/* Accepts a reservation that has not begun. */
void cpu_reservation_end(struct cpu_reservation *reservation);
