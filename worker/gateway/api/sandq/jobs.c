/* /v1/jobs takes and gives sandq's own jobs and results, as they are on the queue. */
#include <ctype.h>
#include <string.h>

#include "common/json_write.h"
#include "common/utf8.h"
#include "gateway/api/reserved_names.h"
#include "gateway/api/sandq/handlers.h"
#include "gateway/api/sandq/job_guard.h"
#include "gateway/buffer_limit.h"
#include "gateway/submit.h"

static void add_location(struct request *request, const char *job_id)
{
    AUTO_BUF struct buf path = {.max = KIB};
    buf_add_text(&path, "/v1/jobs/");
    for (const unsigned char *at = (const unsigned char *)job_id; *at; at++) {
        if (isalnum(*at) || strchr("-_.~", *at))
            buf_add(&path, at, 1);
        else
            buf_printf(&path, "%%%02X", *at);
    }
    request_add_header(request, "Location", buf_text(&path));
}

/* For a job that is queued or running. */
static void answer_state(struct request *request, unsigned status, const char *job_id,
                         const struct job_lookup *lookup)
{
    struct buf out = {.max = 4 * KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "id", job_id);
    json_put_text(&out, "status", lookup->state == JOB_RUNNING ? "running" : "queued");
    if (lookup->cancel_requested)
        json_put_bool(&out, "cancel_requested", true);
    json_close_object(&out);
    request_answer_json(request, status, out);
}

static void on_queued(struct request *request, const char *job_id)
{
    answer_state(request, 202, job_id, &(struct job_lookup){.state = JOB_QUEUED});
    add_location(request, job_id);
}

static void on_stream_start(struct request *request, const char *job_id)
{
    request_begin_events(request);
    add_location(request, job_id);
}

static void on_output(struct request *request, struct span json)
{
    request_send_event(request, "output", json);
}

static void on_result(struct request *request, const struct result_view *result, struct buf *json)
{
    if (request->is_streaming) {
        request_end_events(request, "result", result->json);
        return;
    }
    request_answer_json(request, 200, *json);
    *json = (struct buf){0};
}

static void submit(struct request *request, struct span job)
{
    static const struct job_handlers handlers = {
        .on_result = on_result,
        .on_queued = on_queued,
        .on_stream_start = on_stream_start,
        .on_output = on_output,
    };
    const char *wait_text = request_query(request, "wait") ?: "true";
    bool wait = strcasecmp(wait_text, "true") == 0;
    if (wait || strcasecmp(wait_text, "false") == 0)
        submit_job(request->services->pending_jobs, request, job, wait, &handlers);
    else
        request_fail(request, NULL, 400, "invalid_request", "wait: must be true or false");
}

void serve_post_job(struct request *request, const struct gateway_services *services)
{
    (void)services;
    job_guard_check(request, submit);
}

static void answer_unknown(struct request *request)
{
    request_fail(request, NULL, 404, "job_not_found",
                 "this tenant has no job of that id; one that was sent over AMQP is unknown here "
                 "until a worker takes it");
}

static bool was_cancelled(const struct job_lookup *lookup)
{
    AUTO_ARENA struct arena arena = {0};
    return result_view_decode(buf_span(&lookup->result), &arena).status == STATUS_CANCELLED;
}

static void on_lookup(void *context, struct db_request *db_request)
{
    struct request *request = context;
    struct job_lookup *lookup = &db_request->lookup;
    const char *job_id = db_request->id;
    bool is_cancel = db_request->item.kind == DB_CANCEL;
    if (!db_request->ok) {
        request_answer_error(request, http_error_of_database(&db_request->err, job_id));
    } else if (lookup->state == JOB_UNKNOWN) {
        answer_unknown(request);
    } else if (is_cancel && is_reserved_name(lookup->session)) {
        job_guard_refuse(request, "id");
    } else if (lookup->state != JOB_FINISHED) {
        answer_state(request, is_cancel ? 202 : 200, job_id, lookup);
    } else if (is_cancel && !was_cancelled(lookup)) {
        request_fail(request, job_id, 409, "job_finished",
                     "the job has finished, so there is nothing to cancel; GET has its result");
    } else if (lookup->result.len == 0) {
        request_fail(request, job_id, 410, "result_erased",
                     "the job has finished, but its result was erased from the audit");
    } else if (buffer_limit_check_result(request, job_id, lookup->result.len)) {
        request_answer_json(request, 200, lookup->result);
        lookup->result = (struct buf){0};
    }
}

static void ask_database(struct request *request, const struct gateway_services *services,
                         enum db_request_kind kind)
{
    const char *job_id = request->path_id;
    if (strlen(job_id) > MAX_ID_BYTES || !utf8_is_text(span_of(job_id))) {
        answer_unknown(request);
        return;
    }
    struct db_request *db_request = db_request_create(kind, request->tenant, job_id);
    db_request->just_queued = pending_jobs_contain(services->pending_jobs, request->tenant, job_id);
    db_request->done = on_lookup;
    db_request->context = request;
    db_threads_post(services->db_threads, db_request);
}

void serve_get_job(struct request *request, const struct gateway_services *services)
{
    ask_database(request, services, DB_LOOK_UP);
}

void serve_cancel_job(struct request *request, const struct gateway_services *services)
{
    ask_database(request, services, DB_CANCEL);
}
