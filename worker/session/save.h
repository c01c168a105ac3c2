/* Takes a session's automatic checkpoint, and keeps its history and its notices up to date. */
#pragma once

#include "session/checkpoint.h"
#include "session/registry.h"

enum save_purpose {
    PURPOSE_BACKGROUND,   /* It gives way to any step, and waits for memory. */
    PURPOSE_PAUSE,        /* Nobody else may use the session. */
    PURPOSE_WHOLE_PAUSE,  /* The same, but ERR_CONFLICT if a process runs. */
    PURPOSE_FORCED_PAUSE, /* The same as a pause, but without the variables if need be. */
};

/* For one that the caller shares or has acquired. `changes` is as in struct checkpoint_request.
 * Fails as checkpoint_take does. */
MUST_CHECK bool session_save(struct session_registry *registry, struct session *session,
                             enum save_purpose purpose, uint64_t changes,
                             struct checkpoint_report *report, struct error *err);
