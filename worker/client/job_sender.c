#include "client/job_sender.h"

#include <poll.h>
#include <stdlib.h>

#include "client/cancel.h"
#include "client/client.h"
#include "client/large_inputs.h"
#include "client/output_thread.h"
#include "client/session_notes.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/thread.h"
#include "pipeline/local.h"

enum { CANCEL_TIMEOUT_MS = 4000, EXIT_TIMEOUT_MS = 10000 };

struct job_sender {
    const struct config *config;
    struct job_sender_options options;
    struct client *client;
    struct blob_client *blobs;
    struct pipeline *pipeline;
    uint64_t tag;
    bool left_job_unanswered;
    int64_t deadline_ms;
    const struct output_listener *listener;
    struct buf session_notes;
};

void received_result_free(struct received_result *result)
{
    buf_free(&result->text);
    arena_free(&result->arena);
    result->view = (struct result_view){0};
}

struct job_sender *job_sender_create(const struct config *config,
                                     const struct job_sender_options *options)
{
    struct job_sender *sender = must_alloc(sizeof *sender);
    *sender = (struct job_sender){.config = config, .options = *options, .deadline_ms = INT64_MAX};
    sender->session_notes.max = 16 * KIB;
    struct blob_client_options blob_options = {
        .tenant = options->tenant, .local = options->local, .cancel_fd = options->cancel_fd};
    sender->blobs = blob_client_create(config, &blob_options);
    return sender;
}

struct blob_client *job_sender_blobs(const struct job_sender *sender)
{
    return sender->blobs;
}

static void close_pipeline(struct job_sender *sender)
{
    if (sender->pipeline)
        local_close(sender->pipeline);
    free(sender->pipeline);
    sender->pipeline = NULL;
}

void job_sender_release(struct job_sender **sender)
{
    if (!*sender)
        return;
    client_close((*sender)->client);
    blob_client_release(&(*sender)->blobs);
    close_pipeline(*sender);
    buf_free(&(*sender)->session_notes);
    free(*sender);
    *sender = NULL;
}

struct buf job_sender_begin(const struct job_sender *sender, const char *id)
{
    const struct job_sender_options *options = &sender->options;
    struct buf job = {.max = options->uploads_inputs ? large_inputs_max_job(sender->config)
                                                     : config_max_message(sender->config)};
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

void job_add_fields(struct buf *job, struct span fields)
{
    for (struct json_members field = {.rest = fields}; json_next(&field);)
        json_put_member(job, field.key, field.value);
}

struct output_piece output_piece_decode(struct span message, struct arena *arena)
{
    double seq = json_number(json_get(message, "seq"));
    return (struct output_piece){
        .seq = seq >= 0 && seq <= INT32_MAX ? (int64_t)seq : -1,
        .stream =
            span_is(json_get(message, "stream"), "\"stderr\"") ? STREAM_STDERR : STREAM_STDOUT,
        .text = json_string(json_get(message, "text"), arena),
        .json = message,
    };
}

static bool report_output(void *context, struct span message)
{
    const struct job_sender *sender = context;
    AUTO_ARENA struct arena arena = {0};
    struct output_piece piece = output_piece_decode(message, &arena);
    if (sender->listener)
        sender->listener->on_piece(sender->listener->context, &piece);
    return true;
}

static void report_queued_output(void *context, uint64_t tag __attribute__((unused)),
                                 struct span message)
{
    report_output(context, message);
}

static void report_outage(void *context, const struct error *cause)
{
    const struct job_sender *sender = context;
    if (!cause && sender->options.on_reconnect)
        sender->options.on_reconnect(sender->options.context);
}

static bool run_locally(struct job_sender *sender, struct span job, struct buf *result,
                        struct error *err)
{
    if (!sender->pipeline) {
        sender->pipeline = must_alloc(sizeof *sender->pipeline);
        if (!local_open(sender->pipeline, sender->config, err)) {
            close_pipeline(sender);
            return false;
        }
    }
    int cancel_fd = sender->options.cancel_fd;
    if (!sender->listener)
        return local_run(sender->pipeline, job, cancel_fd, result, err);
    struct output_sink sink = {.send = report_output, .context = sender};
    struct output_thread *thread = output_thread_start(sink);
    bool ok = local_stream(sender->pipeline, job, cancel_fd, output_thread_sink(thread),
                           sender->options.input_router, result, err);
    output_thread_finish(thread);
    return ok;
}

static bool cancel_in_database(const struct job_sender *sender, const char *id, struct error *err)
{
    const struct config *config = sender->config;
    struct cancellation cancellation = {.request.id = id};
    if (!access_verify_tenant(&config->access, client_user(sender->client), sender->options.tenant,
                              &cancellation.request.tenant, err))
        return error_set(err, ERR_CONFLICT, "%s is for another tenant, and will not run", id);
    if (!is_set(config->database.url) || !cancel_jobs(config, &cancellation, 1, err))
        return error_set(
            err, ERR_CONFLICT,
            "no worker has confirmed the cancellation; `sandq cancel %s --tenant %s` makes sure",
            id, cancellation.request.tenant);
    if (cancellation.state == CANCEL_FINISHED)
        return error_set(err, ERR_CONFLICT, "%s has ended, with the status %s", id,
                         cancellation.status);
    return error_set(err, ERR_CONFLICT, "cancelled %s", id);
}

/* The announcement reaches only the workers that run now. If none answers, the job may still be
 * queued, and only the database can keep it from running later. */
static bool cancel(struct job_sender *sender, struct span job, struct client_result *answer,
                   struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *id = json_string(json_get(job, "id"), &arena).data;
    struct cancel_request request = {.tenant = sender->options.tenant, .id = id};
    if (client_cancel(sender->client, &request, err) &&
        client_await(sender->client, CANCEL_TIMEOUT_MS, -1, answer, err) && answer->arrived)
        return true;
    return cancel_in_database(sender, id, err);
}

static bool open_client(struct job_sender *sender, struct error *err)
{
    sender->client = client_open(sender->config, QUEUE_JOBS, err);
    if (!sender->client) {
        if (sender->options.could_be_local)
            error_suffix(err, ". With --local, only Docker is needed");
        return false;
    }
    struct client_observer observer = {
        .context = sender, .output = report_queued_output, .outage = report_outage};
    client_observe(sender->client, &observer);
    return true;
}

static bool run_through_queue(struct job_sender *sender, struct span job, struct buf *result,
                              struct error *err)
{
    if (!sender->client && !open_client(sender, err))
        return false;
    int cancel_fd = sender->options.cancel_fd;
    struct client_result answer = {0};
    bool ok = client_submit(sender->client, job, ++sender->tag, err);
    while (ok && !answer.arrived) {
        ok = client_await(sender->client, BROKER_POLL_MS, cancel_fd, &answer, err);
        if (ok && !answer.arrived && fd_wait_readable(cancel_fd, 0))
            ok = cancel(sender, job, &answer, err);
        else if (ok && !answer.arrived && clock_ms() >= sender->deadline_ms)
            ok = error_set(err, ERR_UNAVAILABLE, "no worker has answered");
    }
    client_forget(sender->client, sender->tag);
    sender->left_job_unanswered = !ok;
    if (ok)
        *result = answer.result;
    return ok;
}

static bool run(struct job_sender *sender, struct span job, struct buf *result, struct error *err)
{
    buf_free(result);
    if (sender->options.local)
        return run_locally(sender, job, result, err);
    return run_through_queue(sender, job, result, err);
}

static bool upload_and_run(struct job_sender *sender, struct span job, struct buf *result,
                           struct error *err)
{
    const struct job_sender_options *options = &sender->options;
    AUTO_BUF struct buf smaller = {.max = config_max_message(sender->config)};
    struct upload_progress progress = {.on_change = options->on_upload};
    bool fits = job.len <= smaller.max;
    /* A local job travels nowhere, so a blob would only leave a copy on the disk. */
    bool uploads = options->uploads_inputs && !(options->local && fits);
    if (uploads && !large_inputs_store(sender->blobs, job, &progress, &smaller, err))
        return false;
    if (!smaller.len)
        return run(sender, job, result, err);
    if (!run(sender, buf_span(&smaller), result, err))
        return false;
    return !fits || !large_inputs_were_refused(buf_span(result)) || run(sender, job, result, err);
}

bool job_sender_send(struct job_sender *sender, struct buf *job,
                     const struct output_listener *listener, struct received_result *result,
                     struct error *err)
{
    received_result_free(result);
    result->text.max = config_max_message(sender->config);
    sender->left_job_unanswered = false;
    if (listener)
        json_put_bool(job, "stream", true);
    json_close_object(job);
    if (job->overflowed)
        return error_set(err, ERR_INVALID, "the job is larger than %zu MiB; send less",
                         job->max / MIB);
    if (fd_wait_readable(sender->options.cancel_fd, 0))
        return error_set(err, ERR_CONFLICT, "cancelled before it was sent");
    sender->listener = listener;
    bool ok = upload_and_run(sender, buf_span(job), &result->text, err);
    sender->listener = NULL;
    if (!ok)
        return false;
    result->view = result_view_decode(buf_span(&result->text), &result->arena);
    session_notes_add(&sender->session_notes, &result->view);
    return true;
}

bool job_sender_cancel_earlier(struct job_sender *sender, const char *id, struct error *err)
{
    struct cancel_request request = {.tenant = sender->options.tenant, .id = id};
    return client_cancel(sender->client, &request, err);
}

struct buf *job_sender_session_notes(struct job_sender *sender)
{
    return &sender->session_notes;
}

bool job_sender_left_job_unanswered(const struct job_sender *sender)
{
    return sender->left_job_unanswered;
}

void job_sender_prepare_to_exit(struct job_sender *sender)
{
    sender->deadline_ms = clock_ms() + EXIT_TIMEOUT_MS;
}

void job_sender_keep_alive(struct job_sender *sender)
{
    struct client_result none = {0};
    struct error ignored = {0};
    if (sender->client && !client_await(sender->client, 0, -1, &none, &ignored)) {
        client_close(sender->client); /* The next job connects anew, and reports the cause. */
        sender->client = NULL;
    }
}

void job_sender_idle_until_readable(struct job_sender *sender, int fd)
{
    struct pollfd fds[] = {
        {.fd = fd, .events = POLLIN},
        {.fd = sender->options.cancel_fd, .events = POLLIN},
    };
    while (poll(fds, ARRAY_LEN(fds), JOB_SENDER_KEEP_ALIVE_MS) <= 0)
        job_sender_keep_alive(sender);
}
