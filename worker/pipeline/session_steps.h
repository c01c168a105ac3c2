/* The stages of a step whose session this worker holds, or is to open. One that takes
 * `struct session **` may end the session, and then sets it to NULL. */
#pragma once

#include "pipeline/attempt.h"
#include "secrets/secrets.h"
#include "session/files.h"
#include "session/room.h"

/* Puts the session's image and grants in the result. If `session` is NULL, `planned` has them. */
void step_begin(const struct attempt *attempt, struct session *session,
                const struct sandbox_spec *planned, struct outcome *outcome);
/* Completes the result, and releases the session, which may be NULL. */
void step_end(const struct attempt *attempt, struct session *session, struct outcome *outcome);
/* For OUTCOME_SANDBOX_FAILED. A step never starts again, since part of it may have run. */
void step_lose_session(const struct attempt *attempt, struct session **session,
                       struct outcome *outcome);

/* session.open. `existing` is the session that has the name already, or NULL. */
bool step_check_open(const struct attempt *attempt, const struct session *existing,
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

/* A turn. The check normalises its `dependencies`. */
bool step_check_turn(const struct attempt *attempt, struct job *turn, struct session *session,
                     struct outcome *outcome);
/* Charges the session its memory limit until the step ends, or has the step wait for room. */
bool step_charge_limit(const struct attempt *attempt, struct session *session,
                       struct outcome *outcome);
bool step_write_files(const struct attempt *attempt, struct session *session,
                      struct outcome *outcome);
void step_run_code(const struct attempt *attempt, struct session *session, struct outcome *outcome);

/* session.close. */
void step_close(const struct attempt *attempt, struct session **session, struct outcome *outcome);

/* Files and stdin are held in the container's memory, and running out of it as they arrive would
 * end the session. `session` is NULL for a step that opens one. */
bool step_check_blobs_fit(const struct job *step, struct session *session, struct outcome *outcome);

/* For what routing gave the step. */
void step_release_session(const struct attempt *attempt, struct session *session);
/* A side call for a side step. NULL, with the result made, if the session has too many. */
struct sandbox *step_open_call(const struct attempt *attempt, const struct session *session,
                               struct outcome *outcome);
/* Makes it the result. False if init refused the step. */
bool step_adopt_execution(const struct attempt *attempt, struct execution *execution,
                          struct outcome *outcome);
/* Has the step wait or fail, unless the answer to its charge is ROOM_FREE. */
bool step_check_room(const struct attempt *attempt, enum room room, const struct error *why,
                     struct outcome *outcome);

/* Whether the policy has the session's source files inspected, and refuses what it finds. */
bool step_enforces_files(const struct attempt *attempt, const struct session *session);
struct file_request step_file_request(const struct attempt *attempt, const struct session *session);
/* Call it before the step changes any. */
void step_note_files(const struct attempt *attempt, struct session *session);
/* As step_adopt_execution, for what session/files.h has done. */
bool step_adopt_files(const struct attempt *attempt, struct execution *execution,
                      struct outcome *outcome);
