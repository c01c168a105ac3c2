/* Reads what a session's process has written. All that session/processes.h says holds here too. */
#pragma once

#include "session/session.h"

/* How a read that may wait is left. */
struct process_wait {
    bool waits; /* There is nothing to give yet, so the result is not made. */
    /* The caller's to close, or -1. It becomes readable when there may be something, or when the
     * container has gone. It needs no share of the session, and may outlast it. */
    int news_fd;
    int64_t retry_ms; /* Unless 0, it is to try again then, and has no descriptor. */
    int64_t process_started_ms;
};

/* For a start with `wait_ms`, once it has started its process: waits that long for the end. */
MUST_CHECK bool session_process_await_end(struct session *session, const struct job *start,
                                          struct error *err);
/* `wait` is NULL for a read that may not wait any longer. */
MUST_CHECK bool session_process_read(struct session *session, const struct job *step,
                                     struct process_wait *wait, struct result *result,
                                     struct error *err);
