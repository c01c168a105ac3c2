/* The network, secrets, volumes and GPUs: what a job may have of them, and the record of it. */
#pragma once

#include "pipeline/outcome.h"
#include "sandbox/spec.h"
#include "secrets/secrets.h"

/* Puts what the job's tenant is granted in the spec, and the first thing that it is not granted in
 * the refusal. */
void grants_check(const struct job *job, const struct config *config, struct sandbox_spec *spec,
                  struct refusal *refusal);

/* Fetches the job's secrets, which last as long as the outcome, and begins the result's `access`.
 * That comes before anything runs, since a compiler can read a volume too. */
bool grants_fetch_secrets(const struct job *job, const struct config *config,
                          const struct sandbox_spec *spec, struct secrets *secrets,
                          struct outcome *outcome);
