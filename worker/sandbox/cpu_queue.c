#include "sandbox/cpu_queue.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/thread.h"

enum { ONE_CPU = 100, POLL_MS = 50 };

struct cpu_queue {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    TAILQ_HEAD(, cpu_claim) claims; /* In order of arrival. */
};

struct cpu_queue *cpu_queue_create(void)
{
    struct cpu_queue *queue = must_alloc(sizeof *queue);
    *queue =
        (struct cpu_queue){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&queue->claims);
    return queue;
}

void cpu_queue_free(struct cpu_queue *queue)
{
    free(queue);
}

static void dequeue(struct cpu_claim *claim)
{
    TAILQ_REMOVE(&claim->queue->claims, claim, link);
    claim->queued = claim->running = false;
    pthread_cond_broadcast(&claim->queue->changed);
}

void cpu_claim_begin(struct cpu_claim *claim, double cpus, int64_t now_ms)
{
    HOLD(&claim->queue->mutex);
    claim->demand = (uint32_t)(MIN(cpus, 1.0) * ONE_CPU);
    if (claim->running && now_ms - claim->since_ms < CPU_SLICE_MS)
        return;
    if (claim->queued)
        dequeue(claim);
    claim->queued = true;
    claim->since_ms = now_ms;
    TAILQ_INSERT_TAIL(&claim->queue->claims, claim, link);
}

/* A bulk run yields to ordinary ones only for a while, or a steady stream would starve it. */
static bool yields_to(const struct cpu_claim *claim, const struct cpu_claim *other, int64_t now_ms)
{
    return claim->bulk == other->bulk || (claim->bulk && now_ms - claim->since_ms < CPU_CLAIM_MS);
}

/* Those who came earlier count while they wait too, so that none is overtaken. */
static bool has_free_cpu(const struct cpu_claim *claim, uint32_t cpus, int64_t now_ms)
{
    uint64_t taken = 0;
    bool earlier = true;
    const struct cpu_claim *other = NULL;
    TAILQ_FOREACH (other, &claim->queue->claims, link) {
        if (other == claim)
            earlier = false;
        bool counts = other->running ? now_ms - other->since_ms < CPU_CLAIM_MS : earlier;
        if (counts && yields_to(claim, other, now_ms))
            taken += other->demand;
    }
    return taken + claim->demand <= (uint64_t)MAX(cpus, 1U) * ONE_CPU;
}

static void start(struct cpu_claim *claim, int64_t now_ms)
{
    claim->running = true;
    claim->since_ms = now_ms;
}

static bool try_start(struct cpu_claim *claim, uint32_t cpus, int64_t now_ms)
{
    if (!claim->running && has_free_cpu(claim, cpus, now_ms))
        start(claim, now_ms);
    return claim->running;
}

bool cpu_claim_try_start(struct cpu_claim *claim, uint32_t cpus, int64_t now_ms)
{
    HOLD(&claim->queue->mutex);
    return try_start(claim, cpus, now_ms);
}

void cpu_claim_wait(struct cpu_claim *claim, uint32_t cpus, int cancel_fd, int64_t deadline_ms)
{
    if (cpu_claim_try_start(claim, cpus, clock_ms()))
        return;
    struct cpu_queue *queue = claim->queue;
    HOLD(&queue->mutex);
    for (int64_t now_ms = clock_ms(); !try_start(claim, cpus, now_ms); now_ms = clock_ms()) {
        if (now_ms >= deadline_ms || fd_wait_readable(cancel_fd, 0))
            start(claim, now_ms);
        else
            condition_wait_until(&queue->changed, &queue->mutex, now_ms + POLL_MS);
    }
}

void cpu_claim_set_demand(struct cpu_claim *claim, uint32_t demand)
{
    HOLD(&claim->queue->mutex);
    claim->demand = demand;
    pthread_cond_broadcast(&claim->queue->changed);
}

void cpu_claim_end(struct cpu_claim *claim)
{
    if (!claim->queued)
        return;
    HOLD(&claim->queue->mutex);
    dequeue(claim);
}
