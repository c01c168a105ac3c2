/* The step session.pause, and the steps that a paused session takes without waking. */
#pragma once

#include "pipeline/attempt.h"

/* Sets *session to NULL once it is paused. */
void step_pause(const struct attempt *attempt, struct session **session, struct outcome *outcome);

bool op_needs_container(enum op op);
/* For a claimed step whose op needs none. */
void step_while_paused(const struct attempt *attempt, const struct session_location *paused,
                       struct outcome *outcome);
/* The same, with the session of a wake that has yet to end. A pause or a close ends it, and sets
 * *session to NULL. Any other step lets it go on. */
void step_while_waking(const struct attempt *attempt, struct session **session,
                       struct outcome *outcome);
