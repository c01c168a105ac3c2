/* Learns which imports recur in each tenant's Python jobs, and has the pool keep fork servers that
 * have loaded them. What it decides is in learner_decisions.h. Safe from any thread. */
#pragma once

#include "sandbox/cpu_queue.h"
#include "sandbox/pool.h"

struct learner;

/* Borrows all three, and starts a thread for the trials. */
struct learner *learner_create(const struct config *config, struct pool *pool,
                               struct cpu_queue *cpu_queue);
/* Accepts NULL. */
void learner_free(struct learner *learner);

/* Leases a sandbox that has the job's imports loaded, in place of one with the request's spec. It
 * waits no longer than loading them would take, which it puts in *import_us. NULL if there is
 * none. */
struct sandbox *learner_lease(struct learner *learner, const struct job *job,
                              const struct lease_request *request, uint64_t *import_us);
/* Tells it of a job that has run with that spec. `cpu_us` is of one run, and `import_us` is from
 * learner_lease, or 0. */
void learner_note(struct learner *learner, const struct job *job, const struct sandbox_spec *spec,
                  uint64_t cpu_us, uint64_t import_us);

void learner_put_metrics(struct learner *learner, struct buf *out);
