/* What the files that act on a session's processes share. Each of these needs their mutex held. */
#pragma once

#include "session/process_call.h"

/* `entry` is NULL for a request about no single process. */
MUST_CHECK bool processes_call(struct session *session, const struct process_entry *entry,
                               struct process_call call, struct process_reply *reply,
                               struct error *err);
MUST_CHECK bool processes_list_states(struct session *session,
                                      struct process_state states[PROCESS_PLACES],
                                      struct error *err);
/* The step's process. NULL, with the result made, if there is none. *done gets a serial of 0,
 * unless the step has acted already. */
struct process_entry *processes_find(struct session *session, const struct job *step,
                                     struct done_step *done, struct result *result);
/* Gives the result the process's state. */
void processes_answer(const struct process_state *state, struct result *result);
