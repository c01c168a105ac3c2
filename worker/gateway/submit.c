#include "gateway/submit.h"

#include <math.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "gateway/http_error.h"
#include "job/result.h"

/* As a worker would word it, so that a client has one form to read. */
static void reply_invalid(struct request *request, const struct job *job, const struct error *err)
{
    struct buf encoded = {.max = config_max_message(request->gateway->config)};
    struct result result = result_create(job, NULL, encoded.max);
    result_fail(&result, STATUS_INVALID, err->code == ERR_TOO_LARGE ? "too_large" : "invalid_job",
                "%s", err->message);
    result_encode(&result, job, &encoded);
    result_free(&result);
    reply_result(request, encoded, NULL);
}

static bool has(struct span object, const char *name)
{
    return json_type_of(json_get(object, name)) != JSON_NULL;
}

/* Supplies the id and the tenant where they are missing. Members are copied as text, so that no
 * digit of `input` or `context` changes. */
static void stamp(struct span object, const char *tenant, struct buf *message)
{
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    const char *const stamps[][2] = {{"id", uuid}, {"tenant", tenant}};
    const char *replaced[ARRAY_LEN(stamps)] = {0};
    json_open_object(message, NULL);
    for (size_t i = 0; i < ARRAY_LEN(stamps); i++) {
        struct span given = json_get(object, stamps[i][0]);
        if (json_type_of(given) == JSON_NULL) {
            json_put_text(message, stamps[i][0], stamps[i][1]);
            replaced[i] = given.data;
        }
    }
    for (struct json_members member = {.rest = object}; json_next(&member);)
        if (member.value.data != replaced[0] && member.value.data != replaced[1])
            json_put_member(message, member.key, member.value);
    json_close_object(message);
}

/* Stamped first, since what is valid depends on the tenant. `job` borrows the message. */
static bool prepare(const struct request *request, struct span text, struct job *job,
                    struct pending_job_request *order, struct error *err)
{
    const struct config *config = request->gateway->config;
    struct span object = {0};
    struct error ignored = {0};
    if (!json_check(text, &object, &ignored) || json_type_of(object) != JSON_OBJECT)
        return job_decode(job, text, NULL, config, err); /* Fails, in the words of a worker. */

    if (order->mode == AWAIT_RESULT && span_is(json_get(object, "stream"), "true"))
        order->mode = AWAIT_EVENTS;
    order->has_clients_id = has(object, "id");
    order->message.max = config_max_message(config);
    stamp(object, request->tenant, &order->message);
    if (!order->message.overflowed)
        return job_decode(job, buf_span(&order->message), NULL, config, err);
    return job_decode(job, text, NULL, config, err) &&
           error_set(err, ERR_TOO_LARGE, "with its id and tenant the job is over %u MiB; send less",
                     config->queue.max_message_mb);
}

void submit_job(struct request *request, struct span text, bool wait, result_handler on_result)
{
    struct job job = {0};
    struct error err = {0};
    struct pending_job_request order = {&job, .mode = wait ? AWAIT_RESULT : AWAIT_QUEUEING,
                                        .on_result = on_result};
    bool valid = prepare(request, text, &job, &order, &err);
    request->in_session = valid && job.session;
    /* A session's other steps are quick, and their effect is wanted even if the answer is not. */
    order.ends_with_client = order.mode == AWAIT_RESULT && !order.has_clients_id &&
                             (job.op == OP_RUN || job.op == OP_TURN);
    if (!valid)
        reply_invalid(request, &job, &err);
    else if (strcmp(job.tenant, request->tenant) != 0)
        request_fail(request, NULL, 403, "wrong_tenant",
                     "this key is for the tenant \"%s\"; leave `tenant` out", request->tenant);
    else if (!request->gateway->has_broker)
        request_fail(request, NULL, 503, "broker_unavailable",
                     "the broker is away, or no worker has declared the queues yet; the job was "
                     "not queued, so try again shortly");
    else
        pending_job_open(request, &order);
    job_free(&job);
    if (!request->pending)
        buf_free(&order.message);
}

static bool translate_body(struct request *request, translator translate, struct buf *job,
                           struct error *err)
{
    struct span body = {0};
    if (!json_check(buf_span(&request->body), &body, err))
        return false;
    if (json_type_of(body) != JSON_OBJECT)
        return error_set(err, ERR_INVALID,
                         "the body must be a JSON object, such as "
                         "{\"language\":\"python\",\"code\":\"print(1)\"}, not %s",
                         json_type_name(json_type_of(body)));
    json_open_object(job, NULL);
    if (!translate(request, body, job, err))
        return false;
    json_close_object(job);
    return !job->overflowed ||
           error_set(err, ERR_TOO_LARGE, "as a job it is over %zu MiB; send less", job->max / MIB);
}

void submit_translated(struct request *request, translator translate, result_handler on_result)
{
    AUTO_BUF struct buf job = {.max = config_max_message(request->gateway->config)};
    struct error err = {0};
    if (translate_body(request, translate, &job, &err))
        submit_job(request, buf_span(&job), true, on_result);
    else
        request_refuse(request, &err);
}

struct limits ceilings_of(const struct request *request)
{
    const struct config *config = request->gateway->config;
    return access_ceilings(config, access_find_tenant(config, request->tenant));
}

bool put_timeout(struct buf *limits, struct span seconds, const struct request *request,
                 struct error *err)
{
    double most = ceilings_of(request).timeout_ms / 1000.0;
    double given = json_number(seconds);
    if (!(given > 0 && given <= most))
        return error_set(err, ERR_INVALID,
                         "must be a number of seconds, above 0 and at most %.15g (the operator's "
                         "ceilings.timeout_ms)",
                         most);
    json_put_int(limits, "timeout_ms", MAX(llround(given * 1000), 1));
    return true;
}
