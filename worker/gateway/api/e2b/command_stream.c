/* Start and Connect. Each follows a process as a named reader, and reads again only when its client
 * has taken the last output. So a slow client slows the process, and the gateway holds one read. */
#include "gateway/api/e2b/command_steps.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "gateway/api/e2b/command_messages.h"
#include "gateway/api/e2b/connect.h"

#define KEEP_ALIVE "{\"event\":{\"keepalive\":{}}}"

/* A command that ends by then takes one step. One in the background starts that much later, since
 * a request does not say which it is. */
enum { START_WAIT_MS = 80 };
enum { MAX_TIMEOUT_DIGITS = 10 };

struct follower {
    const char *process; /* NULL until the first result, unless this request has chosen it. */
    char reader[UUID_SIZE];
    bool has_started_it;
    int64_t timeout_ms, deadline_ms; /* 0 for none. */
    int64_t pause_ms;
};

static void on_result(struct request *request, const struct result_view *result, struct buf *json);

static const struct job_handlers handlers = {.on_result = on_result, .takes_invalid = true};

static void fail_for_deadline(struct request *request)
{
    connect_fail(request, "deadline_exceeded", "the command's time is up");
}

static int64_t choose_wait_ms(const struct request *request, const struct follower *follower)
{
    int64_t wait_ms = MIN(request->config->gateway.wait_timeout_s * 1000 / 2, MAX_PROCESS_WAIT_MS);
    if (follower->deadline_ms)
        wait_ms = MIN(wait_ms, follower->deadline_ms - clock_ms());
    return MAX(wait_ms, 1);
}

static void submit_read(struct request *request, int64_t wait_ms)
{
    const struct follower *follower = request->route_context;
    struct buf step = e2b_step_begin(request, OP_PROCESS_READ);
    json_put_text(&step, "process", follower->process);
    json_put_text(&step, "reader", follower->reader);
    json_put_int(&step, "wait_ms", wait_ms);
    route_step_submit(request, &step, &handlers);
}

static void read_on(struct request *request)
{
    const struct follower *follower = request->route_context;
    if (request->connection->gone)
        request_drop(request);
    else if (follower->deadline_ms && clock_ms() >= follower->deadline_ms)
        fail_for_deadline(request);
    else
        submit_read(request, choose_wait_ms(request, follower));
}

static void begin_events(struct request *request, const struct result_view *result)
{
    struct follower *follower = request->route_context;
    AUTO_BUF struct buf event = {.max = KIB};
    follower->process =
        json_string(json_get(result->json, "process"), &request->arena).data ?: follower->process;
    command_write_start_event(&event, result);
    connect_begin_stream(request, KEEP_ALIVE);
    connect_send(request, buf_span(&event));
}

static void end_events(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    const struct follower *follower = request->route_context;
    if (follower->has_started_it && json_get(result->json, "timed_out").data) {
        fail_for_deadline(request);
        return;
    }
    AUTO_BUF struct buf event = {.max = KIB};
    command_write_end_event(&event, result);
    connect_send(request, buf_span(&event));
    connect_end_stream(request);
}

static void send_events(struct request *request, const struct result_view *result, struct buf *json)
{
    AUTO_BUF struct buf event = {.max = 2 * result->json.len + KIB};
    for (int i = 0; i < STREAM_COUNT; i++)
        if (command_write_data_event(&event, result, i))
            connect_send(request, buf_span(&event));
    if (command_has_finished(result->json))
        e2b_confirm_result(request, json, end_events);
    else
        request_await_sent(request, read_on);
}

static void on_result(struct request *request, const struct result_view *result, struct buf *json)
{
    struct follower *follower = request->route_context;
    /* The worker lets no more reads wait, so this one looks now and then. */
    if (request->is_streaming && result_view_has_error(result, "too_many_steps")) {
        command_pause_next_step(request, &follower->pause_ms);
        submit_read(request, 0);
        return;
    }
    if (!command_check_result(request, result))
        return;
    bool has_gap =
        result->streams[STREAM_STDOUT].truncated || result->streams[STREAM_STDERR].truncated;
    /* A client that connects has no claim to what came before it. */
    if (has_gap && (request->is_streaming || follower->has_started_it)) {
        connect_fail(request, "data_loss",
                     "some of the command's output is lost, since this client fell too far behind; "
                     "read it sooner, or send it to a file");
        return;
    }
    if (!request->is_streaming)
        begin_events(request, result);
    size_t unsent_bytes = request->stream.len;
    send_events(request, result, json);
    if (request->stream.len > unsent_bytes)
        follower->pause_ms = 0;
}

/* NULL if it has answered the request. */
static struct follower *begin_following(struct request *request, struct span *message)
{
    const char *timeout = request_header(request, "Connect-Timeout-Ms") ?: "0";
    size_t digits = strspn(timeout, "0123456789");
    if (!digits || digits > MAX_TIMEOUT_DIGITS || timeout[digits]) {
        connect_fail(request, "invalid_argument",
                     "Connect-Timeout-Ms must be a whole number of up to ten digits");
        return NULL;
    }
    if (!e2b_check_user(request) || !connect_read_message(request, message))
        return NULL;
    struct follower *follower = arena_alloc(&request->arena, sizeof *follower);
    uuid_generate(follower->reader);
    follower->timeout_ms = strtoll(timeout, NULL, 10);
    follower->deadline_ms = follower->timeout_ms ? clock_ms() + follower->timeout_ms : 0;
    request->route_context = follower;
    return follower;
}

void command_start(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct span message = {0};
    struct follower *follower = begin_following(request, &message);
    if (!follower)
        return;
    follower->has_started_it = true;
    follower->process = json_string(json_get(message, "tag"), &request->arena).data
                            ?: command_choose_name(&request->arena);
    struct error err = {0};
    AUTO_BUF struct buf step = e2b_step_begin(request, OP_PROCESS_START);
    if (!command_check_message(request, command_put_start(&step, message, follower->process, &err),
                               &err))
        return;
    json_put_text(&step, "reader", follower->reader);
    if (follower->timeout_ms)
        json_put_int(&step, "kill_after_ms", follower->timeout_ms);
    /* These wait for their client. */
    if (!json_get_non_null(message, "pty").data && !span_is(json_get(message, "stdin"), "true"))
        json_put_int(&step, "wait_ms", START_WAIT_MS);
    route_step_submit(request, &step, &handlers);
}

void command_connect(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct span message = {0};
    struct follower *follower = begin_following(request, &message);
    if (!follower)
        return;
    follower->process =
        json_string(json_get(json_get(message, "process"), "tag"), &request->arena).data;
    struct error err = {0};
    AUTO_BUF struct buf step = e2b_step_begin(request, OP_PROCESS_READ);
    if (!command_check_message(request, command_put_selector(&step, message, &err), &err))
        return;
    json_put_text(&step, "reader", follower->reader);
    json_put_bool(&step, "attach", true);
    route_step_submit(request, &step, &handlers);
}
