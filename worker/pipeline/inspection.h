/* Has a job's source read before any of it runs, then applies the policy and notes what it imports.
 * The language's own parser does the reading, inside the sandbox. */
#pragma once

#include "pipeline/attempt.h"
#include "pipeline/compile_and_run.h"
#include "session/interpreters.h"

/* After either, the state of `packages` is PACKAGES_WANTED if there is more to install. */
bool inspect_job(const struct attempt *attempt, struct lease *lease, struct inspection *inspection,
                 struct job_packages *packages, struct outcome *outcome);
bool inspect_turn(const struct attempt *attempt, struct session *session,
                  const struct interpreter *interpreter, struct inspection *inspection,
                  struct job_packages *packages, struct outcome *outcome);
/* For process.start, whose Bash needs no parser. */
bool inspect_command(const struct attempt *attempt, struct inspection *inspection,
                     struct outcome *outcome);

/* For a restored session that has its files, and not yet its variables, whose loading runs the
 * modules that they come from. Sets whether the policy would refuse a turn of that interpreter
 * for those files. */
MUST_CHECK bool inspect_restored_files(const struct attempt *attempt, const struct job *open,
                                       struct session *session, struct interpreter interpreter,
                                       bool *are_refused, struct error *err);

/* What a launcher or a kernel must know to run the job, or to inspect it. */
struct strings launcher_options(const struct attempt *attempt, bool has_packages,
                                struct arena *arena);
