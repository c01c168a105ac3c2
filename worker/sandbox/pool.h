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
    const char *tenant;  /* A sandbox serves only the tenant of its first job. */
    bool fresh;          /* One that no job has used or will use. */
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

/* Starts a sandbox if there is none with this spec, and the pool is not full. */
void pool_warm(struct pool *pool, const struct sandbox_spec *spec);
/* Retires idle sandboxes that are too old, unused for too long or dead. */
void pool_retire_idle(struct pool *pool);

struct pool_stats pool_stats(struct pool *pool);
