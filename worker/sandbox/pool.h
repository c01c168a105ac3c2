/* Keeps sandboxes ready for jobs, within a memory budget, and starts, resizes and removes them in
 * the background. What it decides is in pool_decisions.h and pool_memory.h. Safe from any thread.
 */
#pragma once

#include "sandbox/sandbox.h"

struct pool;

/* Where a lease's sandbox came from, the quickest first. A lease counts under the slowest thing
 * that it waited for. */
enum lease_source { SOURCE_OWN, SOURCE_BLANK, SOURCE_RESIZED, SOURCE_STARTED, SOURCE_COUNT };

struct pool_stats {
    uint64_t leases[SOURCE_COUNT], evictions;
    uint64_t hits, misses; /* Leases that found a sandbox, and that waited for a start. */
    size_t containers, blanks, waiting_for_room;
    uint32_t budget_mb, busy_mb, idle_mb, sessions_mb, installers_mb, spares_mb;
};

struct lease_request {
    const struct sandbox_spec *spec;
    const char *tenant; /* A sandbox serves only the tenant of its first job. */
    bool fresh;         /* One that no job has used or will use. */
    /* The most memory that the caller will give to sandbox_resize, if that is above the spec's. It
     * is charged from the outset, since leases that waited to grow could wait for each other. */
    uint32_t peak_mb;
    /* Start none: wait for one that is leased or starting, or fail at once with ERR_NOT_FOUND. */
    bool only_existing;
    /* For a caller that needs two sandboxes at once: what the other is charged. The first lease
     * waits until both would fit, and the second goes before all who hold nothing. So no two
     * callers wait for each other. */
    uint32_t partner_mb;
    bool holds_partner;
    int64_t deadline_ms; /* Past it, the lease waits for no start, resize or room. */
    int cancel_fd;       /* Nor once this is readable. */
};

/* Borrows both. `slots` is how many leases there can be at once. With `refill`, it starts
 * sandboxes for jobs that have yet to come. */
struct pool *pool_create(const struct sandbox_host *host, const struct pool_config *config,
                         size_t slots, bool refill);
/* Removes every container. All leases must have ended. */
void pool_destroy(struct pool *pool);

/* Returns a sandbox that is ready, or fails as sandbox_start does. It waits for other leases to
 * leave room, but fails at once with ERR_TOO_LARGE if charges from outside leave too little. The
 * caller must then release the partner, if it holds one. */
MUST_CHECK struct sandbox *pool_lease(struct pool *pool, const struct lease_request *request,
                                      struct error *err);
/* Never blocks. */
void pool_release(struct pool *pool, struct sandbox *box);
/* For a sandbox that has just begun its reset. Releases it and leases a like one that is ready, or
 * began its own earlier, if one is idle and nobody waits. Otherwise returns it. Never blocks. */
MUST_CHECK struct sandbox *pool_exchange(struct pool *pool, struct sandbox *box, uint32_t peak_mb);

/* Starts one sandbox in the background, unless one with this spec is starting for the tenant,
 * `count` can serve it already, or there is no room. With a NULL tenant, only those that are
 * nobody's count. A learned preload needs a tenant, whose sandbox it is from the start. */
void pool_warm(struct pool *pool, const struct sandbox_spec *spec, const char *tenant,
               size_t count);
/* Retires the tenant's sandboxes that have this learned preload: now, or as each becomes idle. */
void pool_retire_preload(struct pool *pool, const char *tenant, const char *preload_text);
/* Retires idle sandboxes that are too old, unused for too long or dead, or that leave too little
 * memory free. Call it about once a second. */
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

struct spare_room {
    int64_t mb; /* What nothing else needs. */
    bool has_leases;
};
/* Notes what the sessions' spare containers take. Nothing waits for that memory: once it is needed,
 * `wakeup` is signalled, and the caller must remove some. */
struct spare_room pool_charge_spares(struct pool *pool, uint32_t mb, int wakeup);
/* Whether the engine can change the limits of a container that runs. */
bool pool_can_resize(struct pool *pool);

/* The whole budget, and the most that all sessions together can be charged. */
uint32_t pool_budget_mb(struct pool *pool);
uint32_t pool_session_budget_mb(struct pool *pool);
/* The largest limit on memory that a lease of this kind could ever have. */
uint32_t pool_max_memory_mb(struct pool *pool, const struct sandbox_spec *spec);

struct pool_stats pool_stats(struct pool *pool);
