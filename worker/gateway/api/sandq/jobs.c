/* /v1/jobs: sandq's own jobs and results, as they are on the queue. */
#include <string.h>

#include "common/json.h"
#include "common/utf8.h"
#include "gateway/http_error.h"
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

static bool was_cancelled(const struct job_lookup *lookup)
{
    return span_is(json_get(buf_span(&lookup->result), "status"), "\"cancelled\"");
}

static void on_found(void *context, struct db_request *db_request)
{
    struct request *request = context;
    struct job_lookup *lookup = &db_request->lookup;
    if (!db_request->ok) {
        reply_db_failed(request, db_request);
    } else if (lookup->state == JOB_UNKNOWN) {
        reply_unknown(request);
    } else if (lookup->state != JOB_FINISHED) {
        reply_state(request, db_request->item.kind == DB_CANCEL ? 202 : 200, db_request->id,
                    lookup);
    } else if (db_request->item.kind == DB_CANCEL && !was_cancelled(lookup)) {
        request_fail(request, db_request->id, 409, "job_finished",
                     "the job has finished, so there is nothing to cancel; GET has its result");
    } else if (lookup->result.len == 0) {
        request_fail(request, db_request->id, 410, "result_erased",
                     "the job has finished, but its result was erased from the audit");
    } else if (admit_result(request, db_request->id, lookup->result.len)) {
        request_answer_json(request, 200, lookup->result);
        lookup->result = (struct buf){0};
    }
}

static void ask_desk(struct request *request, enum db_request_kind kind)
{
    struct gateway *gateway = request->gateway;
    if (strlen(request->id) > MAX_ID_BYTES || !utf8_is_text(span_of(request->id))) {
        reply_unknown(request);
        return;
    }
    struct db_request *db_request = db_request_create(kind, request->tenant, request->id);
    db_request->just_queued =
        pending_jobs_hold(gateway->pending_jobs, request->tenant, request->id);
    db_request->done = on_found;
    db_request->context = request;
    db_threads_post(gateway->db_threads, db_request);
}

void serve_get_job(struct request *request)
{
    ask_desk(request, DB_LOOK_UP);
}

void serve_cancel_job(struct request *request)
{
    ask_desk(request, DB_CANCEL);
}
