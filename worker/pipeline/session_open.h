/* The stages that begin and end a session on this worker: for an open, a wake, a close or a pause.
 * One that takes `struct session **` may end the session, and then sets it to NULL. */
#pragma once

#include "pipeline/attempt.h"
#include "secrets/secrets.h"

/* session.open. `existing` is the session that has the name already, or NULL. */
bool step_check_open(const struct attempt *attempt, const struct session *existing,
                     struct outcome *outcome);
bool step_check_same_settings(const struct job *open, const char *fingerprint,
                              struct outcome *outcome);
/* Charges a new session's memory limit, or has the step wait for room. The caller releases it. */
bool step_charge_open(const struct attempt *attempt, struct memory_charge *charge,
                      struct outcome *outcome);
/* Starts its container, and takes over the charge. *session is then acquired. */
bool step_create_session(const struct attempt *attempt, const struct sandbox_spec *spec,
                         const struct secrets *secrets, struct memory_charge *charge,
                         struct session **session, struct outcome *outcome);
/* Gives a new session its files; or ends it, if its opening has failed for good. */
void step_finish_open(const struct attempt *attempt, bool has_packages, struct session **session,
                      struct outcome *outcome);

/* session.close, with SESSION_UNKNOWN; and the end of a pause. */
void step_close(const struct attempt *attempt, struct session **session, enum session_state how,
                struct outcome *outcome);
