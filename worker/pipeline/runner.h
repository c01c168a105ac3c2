/* Everything that running jobs on one engine takes. Safe from any thread. */
#pragma once

#include "job/result.h"
#include "sandbox/images.h"
#include "sandbox/pool.h"

struct runner {
    const struct config *config;
    struct engine engine;
    struct images *images;
    struct pool *pool;
};

/* Fails if the engine does not answer. Borrows the settings and the owner's strings. With
 * `keep_warm`, sandboxes are started for jobs that have yet to come. */
MUST_CHECK bool runner_open(struct runner *runner, const struct config *config, struct owner owner,
                            bool keep_warm, struct error *err);
/* Removes its containers. Accepts a zeroed runner, or one that failed to open. */
void runner_close(struct runner *runner);

/* The sandbox that a job needs. Fails as images_find does. */
MUST_CHECK bool runner_plan(const struct runner *runner, const struct job *job,
                            struct sandbox_spec *spec, struct error *err);

/* Pulls each language's image if it is missing, and starts its sandboxes if the settings say so.
 * With `report`, logs what is wrong. */
void runner_prepare(const struct runner *runner, bool report);
