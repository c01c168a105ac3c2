/* Everything that running jobs on one engine takes. Safe from any thread. */
#pragma once

#include "deps/cache.h"
#include "job/result.h"
#include "policy/rules.h"
#include "sandbox/cpu_queue.h"
#include "sandbox/images.h"
#include "sandbox/pool.h"
#include "session/registry.h"

/* The owner of what a command starts. Such containers end with it, and no worker sweeps them. */
#define NOT_A_WORKER "local"

struct runner {
    const struct config *config;
    struct engine engine;
    struct images *images;
    struct pool *pool;
    struct cpu_queue *cpu_queue;
    struct cache *cache;
    struct session_table *sessions;
    struct rulebook *rulebook;
};

/* Fails if the engine does not answer. Borrows the settings, the owner's strings and `db`.
 * For NOT_A_WORKER, it starts no sandbox ahead of a job. */
MUST_CHECK bool runner_open(struct runner *runner, const struct config *config, struct owner owner,
                            struct db_pool *db, struct error *err);
/* Removes its containers. Accepts a zeroed runner, or one that failed to open. */
void runner_close(struct runner *runner);

/* The sandbox that a job needs. Fails as images_find does. */
MUST_CHECK bool runner_plan(const struct runner *runner, const struct job *job,
                            struct sandbox_spec *spec, struct error *err);

/* Pulls each language's image if it is missing, and starts its sandboxes if the settings say so.
 * With `report`, logs what is wrong. */
void runner_prepare(const struct runner *runner, bool report);
