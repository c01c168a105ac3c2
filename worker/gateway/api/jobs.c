/* /v1/jobs: sandq's own jobs and results, as they are on the queue. */
#include <string.h>

#include "common/json.h"
#include "common/utf8.h"
#include "gateway/replies.h"
#include "gateway/request_checks.h"
#include "gateway/routes.h"
#include "gateway/submit.h"

void serve_post_job(struct request *request)
{
    const char *wait = request_query(request, "wait") ?: "true";
    if (strcasecmp(wait, "true") == 0 || strcasecmp(wait, "false") == 0)
        submit_job(request, buf_span(&request->body), strcasecmp(wait, "true") == 0, NULL);
    else
        request_fail(request, NULL, 400, "invalid_request", "wait: must be true or false");
}

static void reply_unknown(struct request *request)
{
    request_fail(request, NULL, 404, "job_not_found",
                 "this tenant has no job of that id; one that was sent over AMQP is unknown here "
                 "until a worker takes it");
}

static bool was_cancelled(const struct job_standing *standing)
{
    return span_is(json_get(buf_span(&standing->result), "status"), "\"cancelled\"");
}

static void on_found(void *context, struct errand *errand)
{
    struct request *request = context;
    struct job_standing *standing = &errand->standing;
    if (!errand->ok) {
        reply_errand_failed(request, errand);
    } else if (standing->state == JOB_UNKNOWN) {
        reply_unknown(request);
    } else if (standing->state != JOB_FINISHED) {
        reply_state(request, errand->letter.kind == ERRAND_CANCEL ? 202 : 200, errand->id,
                    standing);
    } else if (errand->letter.kind == ERRAND_CANCEL && !was_cancelled(standing)) {
        request_fail(request, errand->id, 409, "job_finished",
                     "the job has finished, so there is nothing to cancel; GET has its result");
    } else if (standing->result.len == 0) {
        request_fail(request, errand->id, 410, "result_erased",
                     "the job has finished, but its result was erased from the audit");
    } else if (admit_result(request, errand->id, standing->result.len)) {
        request_answer_json(request, 200, standing->result);
        standing->result = (struct buf){0};
    }
}

static void ask_desk(struct request *request, enum errand_kind kind)
{
    struct gateway *gateway = request->gateway;
    if (strlen(request->id) > MAX_ID_BYTES || !utf8_is_text(span_of(request->id))) {
        reply_unknown(request);
        return;
    }
    struct errand *errand = errand_create(kind, request->tenant, request->id);
    errand->just_queued = tickets_hold(gateway->tickets, request->tenant, request->id);
    errand->done = on_found;
    errand->context = request;
    desk_post(gateway->desk, errand);
}

void serve_get_job(struct request *request)
{
    ask_desk(request, ERRAND_LOOK_UP);
}

void serve_cancel_job(struct request *request)
{
    ask_desk(request, ERRAND_CANCEL);
}
