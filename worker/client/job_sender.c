#include "client/job_sender.h"

#include <stdlib.h>

#include "client/cancel.h"
#include "client/client.h"
#include "client/output_thread.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/thread.h"
#include "pipeline/local.h"

enum { CANCEL_PATIENCE_MS = 4000, LEAVING_PATIENCE_MS = 10000 };

struct courier {
    const struct config *config;
    struct courier_options options;
    struct client *client;
    struct pipeline *pipeline;
    uint64_t tag;
    bool left_job_unanswered;
    int64_t deadline_ms;
    const struct output_listener *listener;
};

struct courier *courier_create(const struct config *config, const struct courier_options *options)
{
    struct courier *courier = must_alloc(sizeof *courier);
    *courier = (struct courier){config, .options = *options, .deadline_ms = INT64_MAX};
    return courier;
}

static void close_pipeline(struct courier *courier)
{
    if (courier->pipeline)
        local_close(courier->pipeline);
    free(courier->pipeline);
    courier->pipeline = NULL;
}

void courier_release(struct courier **courier)
{
    if (!*courier)
        return;
    client_close((*courier)->client);
    close_pipeline(*courier);
    free(*courier);
    *courier = NULL;
}

struct buf courier_begin(const struct courier *courier, const char *id)
{
    const struct courier_options *options = &courier->options;
    struct buf job = {.max = config_max_message(courier->config)};
    char new_id[UUID_SIZE];
    uuid_generate(new_id);
    json_open_object(&job, NULL);
    json_put_text(&job, "id", id ?: new_id);
    if (options->tenant)
        json_put_text(&job, "tenant", options->tenant);
    if (options->user || options->agent) {
        json_open_object(&job, "context");
        json_put_text(&job, "user_id", options->user);
        json_put_text(&job, "agent_id", options->agent);
        json_close_object(&job);
    }
    return job;
}

static bool pass_on(void *context, struct span message)
{
    const struct courier *courier = context;
    AUTO_ARENA struct arena arena = {0};
    double seq = json_number(json_get(message, "seq"));
    struct output_piece piece = {
        .seq = seq >= 0 && seq <= INT32_MAX ? (int64_t)seq : -1,
        .stream =
            span_is(json_get(message, "stream"), "\"stderr\"") ? STREAM_STDERR : STREAM_STDOUT,
        .text = json_string(json_get(message, "text"), &arena),
    };
    if (courier->listener)
        courier->listener->hear(courier->listener->context, &piece);
    return true;
}

static void pass_on_tagged(void *context, uint64_t tag __attribute__((unused)), struct span message)
{
    pass_on(context, message);
}

static bool send_here(struct courier *courier, struct span job, struct buf *result,
                      struct error *err)
{
    if (!courier->pipeline) {
        courier->pipeline = must_alloc(sizeof *courier->pipeline);
        if (!local_open(courier->pipeline, courier->config, err)) {
            close_pipeline(courier);
            return false;
        }
    }
    int cancel_fd = courier->options.cancel_fd;
    if (!courier->listener)
        return local_run(courier->pipeline, job, cancel_fd, result, err);
    struct spool *spool = spool_start((struct output_sink){pass_on, courier});
    bool ok = local_stream(courier->pipeline, job, cancel_fd, spool_sink(spool), result, err);
    spool_finish(spool);
    return ok;
}

static bool cancel_in_database(const struct courier *courier, const char *id, struct error *err)
{
    const struct config *config = courier->config;
    struct cancellation item = {.request.id = id};
    if (!access_verify_tenant(&config->access, client_user(courier->client),
                              courier->options.tenant, &item.request.tenant, err))
        return error_set(err, ERR_CONFLICT, "%s is for another tenant, and will not run", id);
    if (!is_set(config->database.url) || !cancel_jobs(config, &item, 1, err))
        return error_set(
            err, ERR_CONFLICT,
            "no worker has confirmed the cancellation; `sandq cancel %s --tenant %s` makes sure",
            id, item.request.tenant);
    if (item.state == CANCEL_FINISHED)
        return error_set(err, ERR_CONFLICT, "%s has ended, with the status %s", id, item.status);
    return error_set(err, ERR_CONFLICT, "cancelled %s", id);
}

/* The announcement reaches only the workers that run now. If none answers, the job may still be
 * queued, and only the database can keep it from running later. */
static bool cancel(struct courier *courier, struct span job, struct answer *answer,
                   struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *id = json_string(json_get(job, "id"), &arena).data;
    if (client_cancel(courier->client, &(struct cancel_request){courier->options.tenant, id},
                      err) &&
        client_await(courier->client, CANCEL_PATIENCE_MS, -1, answer, err) && answer->arrived)
        return true;
    return cancel_in_database(courier, id, err);
}

static bool send_queued(struct courier *courier, struct span job, struct buf *result,
                        struct error *err)
{
    if (!courier->client) {
        courier->client = client_open(courier->config, QUEUE_JOBS, err);
        if (!courier->client)
            return courier->options.could_be_local
                       ? error_append(err, ". With --local, only Docker is needed")
                       : false;
        client_observe(courier->client,
                       &(struct client_observer){courier, .output = pass_on_tagged});
    }
    int cancel_fd = courier->options.cancel_fd;
    struct answer answer = {0};
    bool ok = client_submit(courier->client, job, ++courier->tag, err);
    while (ok && !answer.arrived) {
        ok = client_await(courier->client, BROKER_POLL_MS, cancel_fd, &answer, err);
        if (ok && !answer.arrived && fd_wait_readable(cancel_fd, 0))
            ok = cancel(courier, job, &answer, err);
        else if (ok && !answer.arrived && clock_ms() >= courier->deadline_ms)
            ok = error_set(err, ERR_UNAVAILABLE, "no worker has answered");
    }
    client_forget(courier->client, courier->tag);
    courier->left_job_unanswered = !ok;
    if (ok)
        *result = answer.result;
    return ok;
}

bool courier_send(struct courier *courier, struct buf *job, const struct output_listener *listener,
                  struct buf *result, struct error *err)
{
    buf_free(result);
    result->max = job->max;
    courier->left_job_unanswered = false;
    if (listener)
        json_put_bool(job, "stream", true);
    json_close_object(job);
    if (job->overflowed)
        return error_set(err, ERR_INVALID, "the job is larger than %zu MiB; send less",
                         job->max / MIB);
    if (fd_wait_readable(courier->options.cancel_fd, 0))
        return error_set(err, ERR_CONFLICT, "cancelled before it was sent");
    courier->listener = listener;
    bool ok = courier->options.local ? send_here(courier, buf_span(job), result, err)
                                     : send_queued(courier, buf_span(job), result, err);
    courier->listener = NULL;
    return ok;
}

bool courier_left_job_unanswered(const struct courier *courier)
{
    return courier->left_job_unanswered;
}

void courier_prepare_to_leave(struct courier *courier)
{
    courier->deadline_ms = clock_ms() + LEAVING_PATIENCE_MS;
}

void courier_tend(struct courier *courier)
{
    struct answer none = {0};
    struct error ignored = {0};
    if (courier->client && !client_await(courier->client, 0, -1, &none, &ignored)) {
        client_close(courier->client); /* The next job connects anew, and reports the cause. */
        courier->client = NULL;
    }
}
