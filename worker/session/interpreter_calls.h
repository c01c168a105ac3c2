/* Starts and stops a session's interpreters, for whoever has acquired it. */
#pragma once

#include "session/session.h"

/* For one that is in the table, in a session that is charged its limit. It runs an empty turn,
 * whose outcome is in the execution. After an error the session is lost. */
MUST_CHECK bool session_start_interpreter(struct session *session,
                                          const struct interpreter *interpreter,
                                          struct run_options options, struct execution *execution,
                                          struct error *err);
/* Kills its process. It stays in the table, and its next turn would start another. */
MUST_CHECK bool session_stop_interpreter(struct session *session, struct interpreter *interpreter,
                                         struct error *err);
/* Gives the container room for the threads of the interpreters in the table, on top of
 * limits.pids. It calls the engine only if their number has changed. */
void session_fit_interpreters(struct session *session);

/* For a session that is shared, too. Sets whether its image has the language's interpreter. */
MUST_CHECK bool session_find_language(struct session *session, struct sandbox *call,
                                      const struct language *language, bool *is_found,
                                      struct error *err);
