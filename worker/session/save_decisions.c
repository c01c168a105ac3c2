#include "session/save_decisions.h"

/* Files are stamped by a clock that lags. */
enum { FILE_CLOCK_LAG_MS = 50 };
enum { REST_PER_WORK = 2, REST_AFTER_SKIP = 10 };

int64_t save_due_ms(const struct save_history *history, struct session_activity activity)
{
    int64_t due_ms = MAX(activity.changed_ms + SAVE_AFTER_QUIET_MS, history->retry_ms);
    if (activity.changes != history->changes)
        return due_ms;
    if (activity.files_changed_ms + FILE_CLOCK_LAG_MS >= history->began_ms)
        return MAX(due_ms, history->rest_until_ms);
    return INT64_MAX;
}

struct save_history save_history_after(uint64_t changes, int64_t began_ms, int64_t now_ms,
                                       bool is_stored, bool is_whole)
{
    int64_t rest_ms = MAX((now_ms - began_ms) * REST_PER_WORK, SAVE_LEAST_REST_MS);
    return (struct save_history){
        .changes = changes,
        .began_ms = began_ms,
        .rest_until_ms = now_ms + rest_ms * (is_stored ? 1 : REST_AFTER_SKIP),
        .is_stored = is_stored,
        .is_whole = is_stored && is_whole,
    };
}
