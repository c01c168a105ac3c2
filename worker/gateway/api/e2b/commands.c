#include "gateway/api/e2b/commands.h"

#include "common/json_write.h"
#include "gateway/api/e2b/command_messages.h"
#include "gateway/api/e2b/command_steps.h"
#include "gateway/api/e2b/connect.h"

static void on_listed(struct request *request, const struct result_view *result, struct buf *json)
{
    if (!command_check_result(request, result))
        return;
    struct buf list = {.max = 2 * json->len + KIB};
    command_write_list(&list, result);
    connect_answer(request, list);
}

static void list_commands(struct request *request, const struct gateway_services *services)
{
    (void)services;
    static const struct job_handlers handlers = {.on_result = on_listed, .takes_invalid = true};
    struct span message = {0};
    if (!connect_read_message(request, &message))
        return;
    struct buf step = e2b_step_begin(request, OP_PROCESS_LIST);
    route_step_submit(request, &step, &handlers);
}

static void on_done(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (command_check_result(request, result))
        connect_answer_empty(request);
}

static bool put_members(struct buf *step, enum op op, struct span message, struct error *err)
{
    if (op == OP_PROCESS_WRITE)
        json_put_bool(step, "eof", true);
    else if (op == OP_PROCESS_RESIZE)
        command_put_size(step, message);
    else if (!command_put_signal(step, message, err))
        return false;
    return command_put_selector(step, message, err);
}

static void act_on_command(struct request *request, enum op op)
{
    static const struct job_handlers handlers = {.on_result = on_done, .takes_invalid = true};
    struct span message = {0};
    struct error err = {0};
    AUTO_BUF struct buf step = e2b_step_begin(request, op);
    if (connect_read_message(request, &message) &&
        command_check_message(request, put_members(&step, op, message, &err), &err))
        route_step_submit(request, &step, &handlers);
}

static void close_stdin(struct request *request, const struct gateway_services *services)
{
    (void)services;
    act_on_command(request, OP_PROCESS_WRITE);
}

static void resize_terminal(struct request *request, const struct gateway_services *services)
{
    (void)services;
    act_on_command(request, OP_PROCESS_RESIZE);
}

static void send_signal(struct request *request, const struct gateway_services *services)
{
    (void)services;
    act_on_command(request, OP_PROCESS_KILL);
}

/* The gateway's own words would have the client send it again, and so run the command twice. */
static void answer_error(struct request *request, const struct http_error *error)
{
    if (!request->is_streaming)
        connect_answer_error(request, error);
    else if (e2b_error_is_of_dead_sandbox(error))
        command_fail_as_ended(request);
    else
        connect_fail(request, "unavailable",
                     "the gateway cannot follow the command any further (%s); it may still run, so "
                     "connect to it by its pid",
                     error->code);
}

#define SERVICE "/process.Process/"

static const struct route routes[] = {
    {"POST", SERVICE "Start", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, command_start},
    {"POST", SERVICE "Connect", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, command_connect},
    {"POST", SERVICE "List", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, list_commands},
    {"POST", SERVICE "SendInput", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, command_send_input},
    {"POST", SERVICE "StreamInput", AUTH_BY_LOOK_UP, WAITS_FOR_UPLOAD, command_stream_input},
    {"POST", SERVICE "CloseStdin", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, close_stdin},
    {"POST", SERVICE "SendSignal", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, send_signal},
    {"POST", SERVICE "Update", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, resize_terminal},
};

const struct protocol e2b_commands_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .answer_error = answer_error,
    .look_up = e2b_look_up_with_token,
    .needs_sandbox_header = true,
    .retries_as_new_job = true,
};
