#include "sandbox/cpu_queue.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/thread.h"

enum { ONE_CPU = 100, POLL_MS = 50 };

struct cpu_queue {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    TAILQ_HEAD(, cpu_reservation) reservations; /* In order of arrival. */
};

struct cpu_queue *cpu_queue_create(void)
{
    struct cpu_queue *queue = must_alloc(sizeof *queue);
    *queue =
        (struct cpu_queue){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&queue->reservations);
    return queue;
}

void cpu_queue_free(struct cpu_queue *queue)
{
    free(queue);
}

static void dequeue(struct cpu_reservation *reservation)
{
    TAILQ_REMOVE(&reservation->queue->reservations, reservation, link);
    reservation->queued = reservation->running = false;
    pthread_cond_broadcast(&reservation->queue->changed);
}

void cpu_reservation_begin(struct cpu_reservation *reservation, double cpus, int64_t now_ms)
{
    HOLD(&reservation->queue->mutex);
    reservation->demand = (uint32_t)(MIN(cpus, 1.0) * ONE_CPU);
    if (reservation->running && now_ms - reservation->since_ms < CPU_SLICE_MS)
        return;
    if (reservation->queued)
        dequeue(reservation);
    reservation->queued = true;
    reservation->since_ms = now_ms;
    TAILQ_INSERT_TAIL(&reservation->queue->reservations, reservation, link);
}

/* A run yields to those of a higher priority only for a while, or a steady stream would starve it.
 */
static bool yields_to(const struct cpu_reservation *reservation,
                      const struct cpu_reservation *other, int64_t now_ms)
{
    return reservation->priority == other->priority ||
           (reservation->priority < other->priority &&
            now_ms - reservation->since_ms < CPU_RESERVATION_MS);
}

/* Those who came earlier count while they wait too, so that none is overtaken. */
static bool has_free_cpu(const struct cpu_reservation *reservation, uint32_t cpus, int64_t now_ms)
{
    uint64_t taken = 0;
    bool earlier = true;
    const struct cpu_reservation *other = NULL;
    TAILQ_FOREACH (other, &reservation->queue->reservations, link) {
        if (other == reservation)
            earlier = false;
        bool counts = other->running ? now_ms - other->since_ms < CPU_RESERVATION_MS : earlier;
        if (counts && yields_to(reservation, other, now_ms))
            taken += other->demand;
    }
    return taken + reservation->demand <= (uint64_t)MAX(cpus, 1U) * ONE_CPU;
}

static void start(struct cpu_reservation *reservation, int64_t now_ms)
{
    reservation->running = true;
    reservation->since_ms = now_ms;
}

static bool try_start(struct cpu_reservation *reservation, uint32_t cpus, int64_t now_ms)
{
    if (!reservation->running && has_free_cpu(reservation, cpus, now_ms))
        start(reservation, now_ms);
    return reservation->running;
}

bool cpu_reservation_try_start(struct cpu_reservation *reservation, uint32_t cpus, int64_t now_ms)
{
    HOLD(&reservation->queue->mutex);
    return try_start(reservation, cpus, now_ms);
}

void cpu_reservation_wait(struct cpu_reservation *reservation, uint32_t cpus, int cancel_fd,
                          int64_t deadline_ms)
{
    if (cpu_reservation_try_start(reservation, cpus, clock_ms()))
        return;
    struct cpu_queue *queue = reservation->queue;
    HOLD(&queue->mutex);
    for (int64_t now_ms = clock_ms(); !try_start(reservation, cpus, now_ms); now_ms = clock_ms()) {
        if (now_ms >= deadline_ms || fd_wait_readable(cancel_fd, 0))
            start(reservation, now_ms);
        else
            condition_wait_until(&queue->changed, &queue->mutex, now_ms + POLL_MS);
    }
}

void cpu_reservation_set_demand(struct cpu_reservation *reservation, uint32_t demand)
{
    HOLD(&reservation->queue->mutex);
    reservation->demand = demand;
    pthread_cond_broadcast(&reservation->queue->changed);
}

void cpu_reservation_end(struct cpu_reservation *reservation)
{
    if (!reservation->queued)
        return;
    HOLD(&reservation->queue->mutex);
    dequeue(reservation);
}
