#include "gateway/http_error.h"

#include <string.h>

struct http_error http_error_of_bad_request(const struct error *err)
{
    if (err->code == ERR_TOO_LARGE)
        return (struct http_error){.status = 413, .code = "too_large", .message = err->message};
    return (struct http_error){.status = 400, .code = "invalid_request", .message = err->message};
}

struct http_error http_error_of_database(const struct error *err, const char *job_id)
{
    if (err->code == ERR_CONFLICT)
        return (struct http_error){
            .status = 409,
            .code = "id_conflict",
            .message = err->message,
            .job_id = job_id,
        };
    if (err->code == ERR_OVER_QUOTA)
        return (struct http_error){
            .status = 429, .code = "too_many_requests", .message = err->message};
    /* The database's own message may name its address, so that goes to the log alone. */
    return (struct http_error){
        .status = 503,
        .code = "database_unavailable",
        .message = "the gateway cannot use its database, and its log says why; try again shortly",
        .job_id = job_id,
    };
}

static unsigned status_of_invalid(const struct result_view *result, bool is_session_step)
{
    static const struct {
        const char *code;
        unsigned status;
    } statuses[] = {
        {"session_not_found", 404},  {"session_expired", 404},       {"session_lost", 404},
        {"id_conflict", 409},        {"result_erased", 409},         {"too_large", 413},
        {"blob_not_found", 404},     {"invalid_replay", 409},        {"process_not_found", 404},
        {"snapshot_not_found", 404}, {"interpreter_not_found", 404},
    };
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        if (result_view_has_error(result, statuses[i].code))
            return statuses[i].status;
    /* A step that is well formed can only be at odds with its session. */
    return is_session_step ? 409 : 400;
}

struct http_error http_error_of_invalid_result(const struct result_view *result,
                                               bool is_session_step)
{
    return (struct http_error){
        .status = status_of_invalid(result, is_session_step),
        .code = result->error_code ?: "",
        .message = result->error_message ?: "",
        .job_id = result->id,
        .result = result,
    };
}

bool result_is_transient_fault(const struct result_view *result)
{
    if (result_view_has_error(result, "index_unavailable"))
        return true;
    /* By its text, since a newer worker's status is decoded as a system error too. */
    if (strcmp(result->status_text, status_name(STATUS_SYSTEM_ERROR)) != 0)
        return false;
    return !result_view_has_error(result, "image_unavailable") &&
           !result_view_has_error(result, "interpreter_missing") &&
           !result_view_has_error(result, "checkpoint_damaged") &&
           !result_view_has_error(result, "too_many_deliveries");
}
