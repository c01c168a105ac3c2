/* Plans a job's sandbox: finds its image, and adds what the job is granted. */
#pragma once

#include "pipeline/attempt.h"

/* Refuses a job that, with its stdin, could never fit in the worker's memory budget. */
void plan_check_memory(struct pool *pool, const struct job *job, const struct sandbox_spec *spec,
                       struct refusal *refusal);
/* Whether its files fit in its disk and its memory, once the sizes of its blobs are known. */
MUST_CHECK bool plan_check_files(const struct job *job, const struct sandbox_spec *spec,
                                 struct error *err);

/* Fills the spec, or else the deferred refusal; does nothing if there is one already. It comes
 * before the claim, so that a job holds none while its image is pulled. A replay may be moved to
 * an equal image, which changes `job` and `original`. */
bool plan_sandbox(const struct attempt *attempt, struct job *job, struct original_run *original,
                  struct sandbox_spec *spec, struct outcome *outcome);

/* The same for the job's checker, if it has one. */
bool plan_checker(const struct attempt *attempt, struct sandbox_spec *spec,
                  struct outcome *outcome);
/* Adds room for the cases' files, once the sizes of blobs are known. Refuses the job if the
 * checker's sandbox cannot be had beside the program's. */
bool plan_checker_memory(const struct attempt *attempt, const struct sandbox_spec *program_spec,
                         struct sandbox_spec *spec, struct outcome *outcome);

/* Pulls each language's image if it is missing, and starts its sandboxes if the settings say so.
 * With `report`, logs what is wrong. */
void plan_warm_languages(const struct services *services, bool report);
/* Has spares kept for a Python session with the default settings, on the image of today. */
void plan_warm_sessions(const struct services *services);
