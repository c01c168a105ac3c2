/* Moves the pool's containers from one state to the next, and runs the threads that start, resize
 * and remove them. Only pool.c uses it. Every function needs the mutex held, unless it says not. */
#pragma once

#include "common/thread.h"
#include "sandbox/pool_state.h"

struct pool {
    const struct sandbox_host *host;
    pthread_mutex_t mutex;
    pthread_cond_t changed;      /* Waiters should plan again. */
    pthread_cond_t plan_changed; /* For the refill thread. */
    pthread_t refill_thread;
    struct pool_state state;
    uint32_t failed_resizes;    /* In a row. */
    int64_t no_resize_until_ms; /* After too many. */
    int64_t wanted_until_ms;    /* When state.wanted_mb lapses. */
    uint32_t spares_mb;
    int spares_wakeup;
    struct pool_stats counts;
};

/* Starts a container that the waiter then waits for. */
void pooled_start_for(struct pool *pool, struct lease_waiter *waiter);
/* Gives an idle container the waiter's limits, which then waits for it. */
void pooled_resize_for(struct pooled_container *container, struct lease_waiter *waiter);
/* If the container fits exactly when it is ready, the waiter's `leased` is set. */
void pooled_attach_waiter(struct pooled_container *container, struct lease_waiter *waiter);
void pooled_detach_waiter(struct lease_waiter *waiter);

/* Binds the container to the waiter's tenant, and plans another if that is called for. */
void pooled_lease_to(struct pooled_container *container, struct lease_waiter *waiter);
/* For one that no other thread uses. `resetting` is whether it may be. */
void pooled_make_idle(struct pooled_container *container, bool resetting);
void pooled_retire(struct pooled_container *container);
/* Now if it is idle, or else as it would become so. */
void pooled_retire_when_idle(struct pooled_container *container);

/* Looks at an idle container's sandbox, and retires it if it has failed. This costs a system call,
 * so do it only where a decision needs it. */
void pooled_poll(struct pooled_container *container);
/* Polls those that were resetting, and so are still charged their limits. */
void pooled_poll_resets(struct pool *pool);

/* Has a container started ahead of need, if there is room when its turn comes. */
void pooled_plan(struct pool *pool, const struct sandbox_spec *spec, const char *tenant);

/* Starts what is planned, until state.refill is false. Takes the mutex itself. */
void *pooled_refill_thread(void *argument);
