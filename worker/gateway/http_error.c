#include "gateway/http_error.h"

#include "common/json.h"
#include "common/json_write.h"

static unsigned status_of_invalid(const struct request *request, struct span result)
{
    static const struct {
        const char *code;
        unsigned status;
    } statuses[] = {
        {"session_not_found", 404}, {"session_expired", 404}, {"session_lost", 404},
        {"id_conflict", 409},       {"result_erased", 409},   {"too_large", 413},
    };
    AUTO_ARENA struct arena arena = {0};
    struct span code = json_string(json_get(json_get(result, "error"), "code"), &arena);
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        if (span_is(code, statuses[i].code))
            return statuses[i].status;
    /* A step that is well formed can only be at odds with its session. */
    return request->in_session ? 409 : 400;
}

void reply_result(struct request *request, struct buf result, result_handler handler)
{
    if (span_is(json_get(buf_span(&result), "status"), "\"invalid\""))
        request_answer_error(request, status_of_invalid(request, buf_span(&result)), result);
    else if (handler)
        handler(request, result);
    else
        request_answer_json(request, 200, result);
}

bool result_is_passing_fault(struct span result)
{
    struct span code = json_get(json_get(result, "error"), "code");
    if (span_is(code, "\"index_unavailable\""))
        return true;
    return span_is(json_get(result, "status"), "\"system_error\"") &&
           !span_is(code, "\"image_unavailable\"") && !span_is(code, "\"interpreter_missing\"") &&
           !span_is(code, "\"too_many_deliveries\"");
}

void reply_state(struct request *request, unsigned status, const char *id,
                 const struct job_lookup *lookup)
{
    struct buf out = {.max = 4 * KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "id", id);
    json_put_text(&out, "status", lookup->state == JOB_RUNNING ? "running" : "queued");
    if (lookup->cancel_requested)
        json_put_bool(&out, "cancel_requested", true);
    json_close_object(&out);
    request_answer_json(request, status, out);
}

/* The database's own words may name its address, so they go to the log alone. */
void reply_db_failed(struct request *request, const struct db_request *db_request)
{
    if (db_request->err.code == ERR_CONFLICT)
        request_fail(request, db_request->id, 409, "id_conflict", "%s", db_request->err.message);
    else
        request_fail(
            request, db_request->id, 503, "database_unavailable",
            "the gateway cannot use its database, and its log says why; try again shortly");
}
