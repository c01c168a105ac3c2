/* Whether a job may run at all. These read only the job and the settings. One that takes a refusal
 * leaves an earlier refusal as it is. */
#pragma once

#include "pipeline/outcome.h"

/* These two refuse before the claim, which would give out the id's stored result. */
bool admission_check_tenant(const struct job *job, struct outcome *outcome);
bool admission_check_format(const struct error *decode_error, struct outcome *outcome);

void admission_check_code(const struct job *job, struct refusal *refusal);
void admission_check_restricted(const struct job *job, const struct config *config,
                                struct refusal *refusal);
/* For the `env` that a turn, a process or a fork adds to its session's, under that policy. */
void admission_check_added_variables(struct strings env, enum policy policy,
                                     struct refusal *refusal);
/* Whether the settings let the job's tenant use the image that it names. */
bool admission_permits_image(const struct job *job, const struct config *config);
/* The job's policy, raised to the operator's minimum, as far as its language can have that. */
enum policy admission_policy(const struct job *job, const struct config *config);

/* After the claim: ends a job that is cancelled, has expired, or has a deferred refusal. */
bool admission_check_start(const struct delivery *delivery, int64_t now_wall_ms,
                           struct outcome *outcome);
