/* What the stages of all jobs share: the engine, its images, the pool and so on. Safe from any
 * thread. */
#pragma once

#include "blob/cache.h"
#include "deps/package_cache.h"
#include "job/result.h"
#include "pipeline/compile_cache.h"
#include "policy/rules.h"
#include "sandbox/cpu_queue.h"
#include "sandbox/image_builds.h"
#include "sandbox/learner.h"
#include "sandbox/pool.h"
#include "session/registry.h"
#include "session/saver.h"
#include "session/spares.h"
#include "session/watcher.h"

/* The owner of what a command starts. Such containers end with it, and no worker sweeps them. */
#define NOT_A_WORKER "local"

struct services {
    const struct config *config;
    struct sandbox_host host;
    struct images *images;
    struct image_builds *image_builds;
    struct learner *learner; /* NULL if nothing is learned. */
    struct pool *pool;
    struct cpu_queue *cpu_queue;
    struct package_cache *cache;
    struct compile_cache *compile_cache;
    struct session_registry *sessions;
    struct spares *spares;
    struct session_watcher *session_watcher;
    struct session_saver *session_saver; /* NULL unless it is a worker. */
    struct compiled_rules *rules;
    struct blob_store *blobs;
    struct blob_cache *blob_cache;
};

/* Fails if the engine does not answer. Borrows the settings, the owner's strings and `db`.
 * For NOT_A_WORKER, it starts no sandbox ahead of a job. */
MUST_CHECK bool services_open(struct services *services, const struct config *config,
                              struct owner owner, struct db_pool *db, struct error *err);
/* Removes its containers. Accepts zeroed services, or those that failed to open. */
void services_close(struct services *services);
