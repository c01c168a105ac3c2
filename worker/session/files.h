/* Makes a session's file operations in its container. One that init refuses has the status
 * `invalid`, the cause in its stderr, and an errno of guest/file_errors.h as its exit code. */
#pragma once

#include "session/session.h"

struct file_request {
    const struct job *job;
    const struct config *config;
    bool only_in_work; /* It may put files nowhere but in WORK_FOLDER. */
};

/* The files of an open or a turn, which has acquired the session and charged it its limit. */
MUST_CHECK bool session_write_files(struct session *session, const struct file_request *request,
                                    struct execution *execution, struct error *err);
/* A step for which op_is_file_step holds, in a side call. */
MUST_CHECK bool session_run_file_step(struct session *session, struct sandbox *call,
                                      const struct file_request *request,
                                      struct execution *execution, struct error *err);
