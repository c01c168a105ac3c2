#include "gateway/api/e2b/command_steps.h"

#include "gateway/api/e2b/connect.h"

/* The second is well under the time for which a process waits for its reader. */
enum { FIRST_PAUSE_MS = 200, LONGEST_PAUSE_MS = 4000 };

bool command_check_message(struct request *request, bool ok, const struct error *err)
{
    if (!ok)
        connect_fail(request, "invalid_argument", "%s", err->message);
    return ok;
}

static const char *choose_code(const struct result_view *result)
{
    static const struct {
        const char *own, *connects;
    } codes[] = {
        {"process_not_found", "not_found"},           {"process_conflict", "already_exists"},
        {"too_many_processes", "resource_exhausted"}, {"too_many_steps", "resource_exhausted"},
        {"too_many_sessions", "resource_exhausted"},  {"session_memory_full", "resource_exhausted"},
        {"stdin_full", "resource_exhausted"},
    };
    for (size_t i = 0; i < ARRAY_LEN(codes); i++)
        if (result_view_has_error(result, codes[i].own))
            return codes[i].connects;
    if (result->status == STATUS_INVALID)
        return "invalid_argument";
    return result->status == STATUS_REJECTED ? "permission_denied" : "unavailable";
}

/* Given this code, the SDK asks /health whether the sandbox is gone, and raises accordingly. */
void command_fail_as_ended(struct request *request)
{
    connect_fail(request, "unavailable",
                 "the command has no exit code: its sandbox was killed, paused, or moved to "
                 "another worker");
}

bool command_check_result(struct request *request, const struct result_view *result)
{
    if (result->status == STATUS_OK)
        return true;
    struct http_error error = http_error_of_invalid_result(result, true);
    if (e2b_error_is_of_dead_sandbox(&error))
        request_answer_error(request, error);
    else if (request->is_streaming && result_view_has_error(result, "process_not_found"))
        command_fail_as_ended(request);
    else if (result_view_has_error(result, "stdin_closed"))
        connect_fail(request, "failed_precondition",
                     "the command's stdin is closed; start it with stdin=True");
    else
        connect_fail(request, choose_code(result), "%s", error.message);
    return false;
}

void command_pause_next_step(struct request *request, int64_t *pause_ms)
{
    *pause_ms = MIN(MAX(2 * *pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    request->job_delay_ms = *pause_ms;
}
