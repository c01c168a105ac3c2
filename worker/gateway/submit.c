#include "gateway/submit.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "job/result.h"

/* With the result that a worker would give, so that a client has one form to read. */
static void answer_invalid(struct request *request, const struct job *job, const struct error *err)
{
    AUTO_BUF struct buf json = {.max = config_max_message(request->config)};
    struct result result = result_create(job, NULL, json.max);
    result_fail(&result, STATUS_INVALID, err->code == ERR_TOO_LARGE ? "too_large" : "invalid_job",
                "%s", err->message);
    result_encode(&result, job, &json);
    result_free(&result);

    AUTO_ARENA struct arena arena = {0};
    struct result_view view = result_view_decode(buf_span(&json), &arena);
    request_answer_error(request, http_error_of_invalid_result(&view, false));
}

/* Supplies the id and the tenant where they are missing or null. Members are copied as text, so
 * that no digit of `input` or `context` changes. Returns whether the job had an id. */
static bool add_id_and_tenant(struct span object, const char *tenant, struct buf *message)
{
    struct span given_id = json_get(object, "id");
    struct span given_tenant = json_get(object, "tenant");
    bool has_id = json_type_of(given_id) != JSON_NULL;
    bool has_tenant = json_type_of(given_tenant) != JSON_NULL;
    json_open_object(message, NULL);
    if (!has_id) {
        char uuid[UUID_SIZE];
        uuid_generate(uuid);
        json_put_text(message, "id", uuid);
    }
    if (!has_tenant)
        json_put_text(message, "tenant", tenant);
    for (struct json_members member = {.rest = object}; json_next(&member);) {
        bool is_replaced = (!has_id && member.value.data == given_id.data) ||
                           (!has_tenant && member.value.data == given_tenant.data);
        if (!is_replaced)
            json_put_member(message, member.key, member.value);
    }
    json_close_object(message);
    return has_id;
}

/* A job on its way to the pending jobs. */
struct submission {
    struct buf message;
    struct job job; /* Borrows the message. */
    bool has_clients_id, wants_stream;
};

/* The tenant is added first, since what is valid depends on it. */
static bool prepare(const struct request *request, struct span text, struct submission *submission,
                    struct error *err)
{
    const struct config *config = request->config;
    struct job *job = &submission->job;
    struct span object = {0};
    struct error ignored = {0};
    if (!json_check(text, &object, &ignored) || json_type_of(object) != JSON_OBJECT)
        return job_decode(job, text, NULL, config, err); /* Fails, with a worker's message. */

    submission->wants_stream = span_is(json_get(object, "stream"), "true");
    submission->has_clients_id = add_id_and_tenant(object, request->tenant, &submission->message);
    if (!submission->message.overflowed)
        return job_decode(job, buf_span(&submission->message), NULL, config, err);
    if (!job_decode(job, text, NULL, config, err))
        return false;
    return error_set(err, ERR_TOO_LARGE, "with its id and tenant the job is over %u MiB; send less",
                     config->queue.max_message_mb);
}

static struct pending_job_options options_for(const struct request *request,
                                              const struct submission *submission, bool wait,
                                              const struct job_handlers *handlers)
{
    const struct job *job = &submission->job;
    struct pending_job_options options = {
        .mode = AWAIT_RESULT,
        .has_clients_id = submission->has_clients_id,
        .needs_row = !wait || request->stores_job,
        .is_session_step = job->session != NULL,
        .handlers = handlers,
    };
    if (job->live)
        options.mode = AWAIT_LIVE;
    else if (!wait)
        options.mode = AWAIT_QUEUEING;
    else if (submission->wants_stream && handlers->on_stream_start)
        options.mode = AWAIT_EVENTS;
    /* A session's other steps are quick, and their effect is wanted even if the answer is not. */
    options.ends_with_client = options.mode == AWAIT_RESULT && !options.has_clients_id &&
                               !request->calls_back &&
                               (job->op == OP_RUN || job->op == OP_TURN ||
                                job->op == OP_PROCESS_READ || handlers->owns_session);
    if (job->live || handlers->ends_with_client)
        options.ends_with_client = true;
    return options;
}

/* A WebSocket's job comes later than the checks of its request. */
static bool has_room(const struct pending_jobs *jobs, const struct request *request)
{
    return !request->state->draining &&
           pending_jobs_count(jobs) < request->config->gateway.max_waiting;
}

void submit_job(struct pending_jobs *jobs, struct request *request, struct span text, bool wait,
                const struct job_handlers *handlers)
{
    struct submission submission = {.message.max = config_max_message(request->config)};
    struct error err = {0};
    if (!prepare(request, text, &submission, &err)) {
        answer_invalid(request, &submission.job, &err);
    } else if (strcmp(submission.job.tenant, request->tenant) != 0) {
        request_fail(request, NULL, 403, "wrong_tenant",
                     "this key is for the tenant \"%s\"; leave `tenant` out", request->tenant);
    } else if (submission.job.live && !request->websocket) {
        request_fail(request, NULL, 400, "invalid_job",
                     "live: a request cannot send input later; use AMQP, or the WebSocket "
                     "/api/v2/connect");
    } else if (request->websocket && !has_room(jobs, request)) {
        request_fail(
            request, NULL, 503, "too_many_requests",
            "this gateway is stopping, or has gateway.max_waiting jobs; try again shortly");
    } else if (!request->state->has_broker) {
        request_fail(request, NULL, 503, "broker_unavailable",
                     "the broker is away, or no worker has declared the queues yet; the job was "
                     "not queued, so try again shortly");
    } else {
        pending_jobs_add(jobs, request, &submission.job, submission.message,
                         options_for(request, &submission, wait, handlers));
        submission.message = (struct buf){0};
    }
    job_free(&submission.job);
    buf_free(&submission.message);
}
