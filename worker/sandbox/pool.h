/* Keeps sandboxes ready for jobs, and starts and removes them in the background. What it decides
 * is in pool_decisions.h. Safe from any thread. */
#pragma once

#include "sandbox/sandbox.h"

struct pool;

struct pool_stats {
    uint64_t hits, misses; /* Leases that found a sandbox, and that waited for a start. */
    size_t containers;
};

struct lease_request {
    const struct sandbox_spec *spec;
    const char *tenant; /* A sandbox serves only the tenant of its first job. */
    bool fresh;         /* One that no job has used or will use. */
    /* Start none: wait for one that is leased or starting, or fail at once with ERR_NOT_FOUND. */
    bool only_existing;
    int64_t deadline_ms; /* Past it, the lease waits for no start. */
    int cancel_fd;       /* Nor once this is readable. */
};

/* Borrows both. `slots` is how many leases there can be at once. With `refill`, it starts
 * sandboxes for jobs that have yet to come. */
struct pool *pool_create(const struct sandbox_host *host, const struct pool_config *config,
                         size_t slots, bool refill);
/* Removes every container. All leases must have ended. */
void pool_destroy(struct pool *pool);

/* Returns a sandbox that is ready, or fails as sandbox_start does. */
MUST_CHECK struct sandbox *pool_lease(struct pool *pool, const struct lease_request *request,
                                      struct error *err);
/* Never blocks. */
void pool_release(struct pool *pool, struct sandbox *box);

/* Starts one sandbox in the background, unless one with this spec is starting for the tenant,
 * `count` can serve it already, or there is no room. With a NULL tenant, only those that are
 * nobody's count. A learned preload needs a tenant, whose sandbox it is from the start. */
void pool_warm(struct pool *pool, const struct sandbox_spec *spec, const char *tenant,
               size_t count);
/* Retires the tenant's sandboxes that have this learned preload: now, or as each becomes idle. */
void pool_retire_preload(struct pool *pool, const char *tenant, const char *preload_text);
/* Retires idle sandboxes that are too old, unused for too long or dead. */
void pool_retire_idle(struct pool *pool);

/* Memory that a container outside the pool takes from the pool's budget. Start with {0}, or with
 * only `for_session` set. */
struct memory_charge {
    uint32_t mb;
    bool for_session; /* Sessions cannot take the part of the budget that is kept for jobs. */
};

/* Sets the charge to `mb`, and never blocks. Lowering always succeeds. False leaves it as it was:
 * try again soon, since idle sandboxes are being removed if that will make room. */
MUST_CHECK bool pool_try_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb);
/* Does nothing if the charge is at most `mb`. 0 releases it. */
void pool_lower_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb);
/* The whole budget, and the most that all sessions together can be charged. */
uint32_t pool_budget_mb(struct pool *pool);
uint32_t pool_session_budget_mb(struct pool *pool);

struct pool_stats pool_stats(struct pool *pool);
