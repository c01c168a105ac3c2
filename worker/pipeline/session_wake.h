/* Wakes a paused session for a step. That comes before the step's claim, so a worker that dies
 * meanwhile leaves no claim that could have changed the session. */
#pragma once

#include "pipeline/attempt.h"

/* *begun is the session, acquired, if an earlier attempt of any step has left it half woken, and
 * else NULL. This lets go of it, and sets it to NULL. Once the session is awake, the outcome has
 * the step routed again. True means that it cannot be woken, and that the step goes on with a
 * deferred refusal. */
bool wake_session(const struct attempt *attempt, struct delivery *delivery,
                  const struct session_location *paused, struct session **begun,
                  struct outcome *outcome);
