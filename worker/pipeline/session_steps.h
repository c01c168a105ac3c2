/* The stages of a step whose session this worker holds. */
#pragma once

#include "pipeline/attempt.h"
#include "session/files.h"
#include "session/room.h"

/* Puts the session's image and grants in the result. If `session` is NULL, `planned` has them. */
void step_begin(const struct attempt *attempt, struct session *session,
                const struct sandbox_spec *planned, struct outcome *outcome);

/* A turn. The check normalises its `dependencies`. */
bool step_check_turn(const struct attempt *attempt, struct job *turn, struct session *session,
                     struct outcome *outcome);
/* Charges the session its memory limit until the step ends, or has the step wait for room. */
bool step_charge_limit(const struct attempt *attempt, struct session *session,
                       struct outcome *outcome);
bool step_write_files(const struct attempt *attempt, struct session *session,
                      struct outcome *outcome);
void step_run_code(const struct attempt *attempt, struct session *session,
                   struct interpreter *interpreter, struct outcome *outcome);

/* Files and stdin are held in the container's memory, and running out of it as they arrive would
 * end the session. `session` is NULL for a step that opens one. */
bool step_check_blobs_fit(const struct job *step, struct session *session, struct outcome *outcome);

/* A side call for a side step. NULL, with the result made, if the session has too many. */
struct sandbox *step_open_call(const struct attempt *attempt, const struct session *session,
                               struct outcome *outcome);
/* Makes it the result. False if init refused the step. */
bool step_adopt_execution(const struct attempt *attempt, struct execution *execution,
                          struct outcome *outcome);
bool step_check_not_restricted(const struct attempt *attempt, struct outcome *outcome);
/* Until worker.delivery_timeout_s. It is false. */
bool step_wait_for_memory(const struct attempt *attempt, struct outcome *outcome);
/* Has the step wait or fail, unless the answer to its charge is ROOM_FREE. It may pause another
 * session, after which the step is tried again. */
bool step_check_room(const struct attempt *attempt, struct session *session, enum room room,
                     const struct error *why, struct outcome *outcome);

/* Whether the policy has the session's source files inspected, and refuses what it finds. */
bool step_enforces_files(const struct attempt *attempt, const struct session *session);
struct file_request step_file_request(const struct attempt *attempt, const struct session *session);
/* Call it before the step changes any. */
void step_note_files(const struct attempt *attempt, struct session *session);
/* As step_adopt_execution, for what session/files.h has done. */
bool step_adopt_files(const struct attempt *attempt, struct execution *execution,
                      struct outcome *outcome);
