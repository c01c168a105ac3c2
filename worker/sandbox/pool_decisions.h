/* What the pool decides: which container serves a request, when to start one, and which to remove.
 * These functions only read the state that they are given. pool.c holds the lock, the threads and
 * the clock, and carries the decisions out. */
#pragma once

#include <sys/queue.h>

#include "sandbox/pool.h"

enum pooled_state { POOLED_STARTING, POOLED_IDLE, POOLED_LEASED, POOLED_RETIRING };

struct pooled_container {
    TAILQ_ENTRY(pooled_container) link;
    enum pooled_state state;
    struct sandbox_spec spec;
    char tenant[MAX_ID_BYTES + 1]; /* Empty until its first job. */
    bool single_use;               /* It goes at the end of its lease, or of its start. */
    bool resetting, failed;        /* As its sandbox was when pool.c last looked. */
    uint32_t runs;
    int64_t started_ms, idle_since_ms;
    struct start_waiter *waiter; /* The request that waits for it to start, or NULL. */

    /* No decision reads these. */
    struct pool *pool;
    struct sandbox *box;
    char name[CONTAINER_NAME_SIZE];
};

struct pool_state {
    const struct pool_config *config;
    size_t slots; /* How many leases there can be at once. */
    bool refill;  /* Whether to start containers for jobs that have yet to come. */
    TAILQ_HEAD(pooled_list, pooled_container) containers; /* The least recently used first. */
    size_t count;                                         /* Those that are retiring too. */
};

/* Serving a request. */

/* Whether the request may have the container, now or once it is idle. */
bool pool_can_serve(const struct pooled_container *container, const struct lease_request *request);
/* The best of the idle containers that can serve the request, or NULL. */
struct pooled_container *pool_choose_idle(const struct pool_state *pool,
                                          const struct lease_request *request);

/* What to do for a request that no idle container can serve. */
struct miss_plan {
    enum {
        MISS_AWAIT_START, /* `container` is starting, and no other request waits for it. */
        MISS_START,
        MISS_EVICT, /* Retire `container`, and plan again. */
        MISS_FAIL,  /* The request is only for an existing container, and there is none. */
        MISS_WAIT,  /* For a lease to end or a container to go, and plan again. */
    } action;
    struct pooled_container *container;
};
struct miss_plan pool_plan_miss(const struct pool_state *pool, const struct lease_request *request);

/* Starting containers ahead of need. None of these evicts: each says no if the pool is full. */

/* Whether to start another like the one that has just been leased for the request. */
bool pool_should_refill(const struct pool_state *pool, const struct pooled_container *leased,
                        const struct lease_request *request);
/* Whether to start another like the one that has just been retired at the end of its lease. */
bool pool_should_replace(const struct pool_state *pool, const struct pooled_container *retired);
/* Whether to start one so that `wanted` can serve such requests, those that are leased included. */
bool pool_should_warm(const struct pool_state *pool, const struct lease_request *request,
                      size_t wanted);

/* Retiring containers. */

/* For one whose lease has just ended, and has been counted in its `runs`. */
bool pool_should_retire_released(const struct pool_state *pool,
                                 const struct pooled_container *container, int64_t now_ms);
/* False for any that is not idle. */
bool pool_should_retire_idle(const struct pool_state *pool,
                             const struct pooled_container *container, int64_t now_ms);
