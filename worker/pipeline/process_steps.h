/* The steps about a session's processes. The session is shared. */
#pragma once

#include "pipeline/attempt.h"

/* Before routing: false, with a deferred refusal, for a read that the worker has no room for. */
bool process_step_may_wait(const struct attempt *attempt, struct outcome *outcome);
/* A read with nothing to give yet suspends the attempt, and fills the delivery's `sleep`. */
void process_step_run(const struct attempt *attempt, struct delivery *delivery,
                      struct session *session, struct outcome *outcome);
