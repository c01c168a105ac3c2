/* Decides when a session is due for a checkpoint in the background. These functions take no lock,
 * and read no clock. */
#pragma once

#include "common/base.h"

enum {
    SAVE_AFTER_QUIET_MS = 1000,
    /* Between checkpoints that only a background process calls for. */
    SAVE_LEAST_REST_MS = 2000,
    SAVE_RETRY_MS = 250,
    SAVE_RETRY_AFTER_OUTAGE_MS = 5000,
};

struct session_activity {
    uint64_t changes;
    int64_t changed_ms;       /* When that count last rose. */
    int64_t files_changed_ms; /* As init has found between steps. */
};

/* The latest try that is not worth repeating while the session stays as it is. */
struct save_history {
    uint64_t changes;
    int64_t began_ms, rest_until_ms;
    bool is_stored, is_whole; /* Whole: it left nothing out. */
    int64_t retry_ms;         /* Of a try since, which is. */
};

/* INT64_MAX if nothing has changed. */
int64_t save_due_ms(const struct save_history *history, struct session_activity activity);

/* For a try that was stored, or that could not fit. */
struct save_history save_history_after(uint64_t changes, int64_t began_ms, int64_t now_ms,
                                       bool is_stored, bool is_whole);
