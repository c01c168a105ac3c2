/* The two stages in which a plain job uses its sandbox. */
#pragma once

#include "pipeline/attempt.h"
#include "pipeline/compile_and_run.h"
#include "secrets/secrets.h"

/* Leases a sandbox, sends the job's files and compiles. The lease must be zeroed or ended, and
 * borrows the spec. End it whatever this returns. */
bool prepare_sandbox(const struct attempt *attempt, const struct sandbox_spec *spec,
                     struct lease *lease, struct outcome *outcome);

/* Runs the program, or each of its cases, and fills the result. */
bool run_program(const struct attempt *attempt, const struct secrets *secrets, struct lease *lease,
                 struct outcome *outcome);
