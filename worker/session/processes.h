/* The processes that steps start in a session. These are for a caller that shares or has acquired
 * the session, and are safe from any thread. The session is lost after an error, unless that is
 * ERR_UNAVAILABLE, for too many side calls. A step that is
 * refused is no error: its result says so. A step that has acted already does not act again. */
#pragma once

#include "session/session.h"

/* How long a session is favoured after a start, or after a named reader's wait. */
enum { PROCESS_FAVOUR_MS = 5000 };

/* For a step that gives `pid`: sets its process's name, or else makes the result. */
MUST_CHECK bool session_process_find_name(struct session *session, struct job *step,
                                          struct result *result, struct error *err);

/* `max_result_bytes` bounds what is kept of the process's output. */
MUST_CHECK bool session_process_start(struct session *session, const struct job *step,
                                      size_t max_result_bytes, struct result *result,
                                      struct error *err);
MUST_CHECK bool session_process_write(struct session *session, const struct job *step,
                                      struct result *result, struct error *err);
MUST_CHECK bool session_process_resize(struct session *session, const struct job *step,
                                       struct result *result, struct error *err);
/* For SIGKILL, it waits a short while for the end. */
MUST_CHECK bool session_process_kill(struct session *session, const struct job *step,
                                     struct result *result, struct error *err);
MUST_CHECK bool session_process_list(struct session *session, struct result *result,
                                     struct error *err);

/* What would end with the container: each process that a step started, with all that descends from
 * it, and each that a turn left running, with its children. It asks init, which is quick. */
MUST_CHECK bool session_count_processes(struct session *session, uint32_t *count,
                                        struct error *err);
/* Whether the output or the end of one that a step started has yet to be read. */
MUST_CHECK bool session_has_unread_processes(struct session *session, bool *has_unread,
                                             struct error *err);
