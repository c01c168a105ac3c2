/* Decides when a step that changes a session's files may go on, and follows the memory that it
 * takes. Such a step only shares its session, so that it can go on beside a running turn. Steps
 * that come after it wait for it, as they would if it had acquired the session. Safe from any
 * thread. `step` is any address that tells one step from another. */
#pragma once

#include "session/charges.h"

/* Whether such a step comes after one that is changing its session's files. */
bool op_may_use_files(enum op op);

/* For every step that has just acquired or shared its session. False if it must let go and wait. */
MUST_CHECK bool session_files_admit(struct session_registry *registry, struct session *session,
                                    enum op op, const void *step);
/* For a step that changes files: charges the session its limit, if the answer is ROOM_FREE. */
enum room session_files_charge(struct session_registry *registry, struct session *session,
                               struct error *why);
/* For every step, before it lets go of its session. */
void session_files_leave(struct session_registry *registry, struct session *session,
                         const void *step);
