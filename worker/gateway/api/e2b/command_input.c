/* SendInput and StreamInput. The bytes wait in the request's `route_state`, and go to the process
 * one write after another. A write for which it has no room is sent again. */
#include "gateway/api/e2b/command_steps.h"

#include "common/json.h"
#include "common/json_write.h"
#include "gateway/api/e2b/command_messages.h"
#include "gateway/api/e2b/connect.h"
#include "gateway/buffer_limit.h"

/* What a session with the least memory may leave unread. */
#define WRITE_BYTES (512 * KIB)

enum { MOST_REFUSALS = 18 }; /* About a minute of them. */

struct feeder {
    struct span selecting; /* The message that names the process. Absent until it has come. */
    size_t writing_bytes;  /* Of the step under way. */
    bool has_written, body_has_ended;
    unsigned refusals;
    int64_t pause_ms;
};

static void on_written(struct request *request, const struct result_view *result, struct buf *json);

static void submit_write(struct request *request)
{
    static const struct job_handlers handlers = {
        .on_result = on_written, .takes_invalid = true, .ends_with_client = true};
    struct feeder *feeder = request->route_context;
    struct error err = {0};
    AUTO_BUF struct buf step = e2b_step_begin(request, OP_PROCESS_WRITE);
    if (!command_check_message(request, command_put_selector(&step, feeder->selecting, &err), &err))
        return;
    feeder->writing_bytes = MIN(request->route_state.len, WRITE_BYTES);
    json_put_base64(&step, "stdin_base64",
                    (struct span){buf_text(&request->route_state), feeder->writing_bytes});
    route_step_submit(request, &step, &handlers);
}

static void go_on(struct request *request)
{
    const struct feeder *feeder = request->route_context;
    request_recount(request);
    if (request->pending_job)
        return;
    /* With nothing to write, a step still tells whether the process exists. */
    if (request->route_state.len || (feeder->body_has_ended && !feeder->has_written))
        submit_write(request);
    else if (feeder->body_has_ended)
        connect_answer_empty(request);
}

static void on_written(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    struct feeder *feeder = request->route_context;
    if (result_view_has_error(result, "stdin_full") && ++feeder->refusals < MOST_REFUSALS) {
        command_pause_next_step(request, &feeder->pause_ms);
        submit_write(request);
        return;
    }
    if (!command_check_result(request, result))
        return;
    buf_drop_front(&request->route_state, feeder->writing_bytes);
    feeder->has_written = true;
    feeder->refusals = 0;
    feeder->pause_ms = 0;
    go_on(request);
    if (!feeder->body_has_ended)
        request_resume(request);
}

static struct feeder *begin_feeding(struct request *request)
{
    request->route_state.max = WRITE_BYTES + config_max_message(request->config);
    request->route_context = arena_alloc(&request->arena, sizeof(struct feeder));
    return request->route_context;
}

/* The body is gone by the second write. */
static void keep_selector(struct request *request, struct span message)
{
    struct feeder *feeder = request->route_context;
    AUTO_BUF struct buf kept = {.max = message.len + KIB};
    json_open_object(&kept, NULL);
    json_put_raw(&kept, "process", json_get(message, "process"));
    json_close_object(&kept);
    feeder->selecting = (struct span){arena_copy(&request->arena, buf_span(&kept)), kept.len};
}

void command_send_input(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct span message = {0};
    struct error err = {0};
    begin_feeding(request)->body_has_ended = true;
    if (!connect_read_message(request, &message) ||
        !command_check_message(request, command_add_input(&request->route_state, message, &err),
                               &err))
        return;
    keep_selector(request, message);
    go_on(request);
}

static bool take_event(struct request *request, struct span event, struct error *err)
{
    const struct feeder *feeder = request->route_context;
    struct span start = json_get_non_null(event, "start");
    struct span data = json_get_non_null(event, "data");
    if ((start.data && feeder->selecting.data) || (data.data && !feeder->selecting.data))
        return error_set(err, ERR_INVALID, "the stream must have one `start`, before any `data`");
    if (start.data)
        keep_selector(request, start);
    return !data.data || command_add_input(&request->route_state, data, err);
}

/* Leaves a frame that is not whole in the body, unless that has ended. */
static bool take_frames(struct request *request, struct error *err)
{
    const struct feeder *feeder = request->route_context;
    struct span rest = buf_span(&request->body);
    while (connect_has_frame(rest) || (feeder->body_has_ended && rest.len)) {
        struct span event = {0};
        if (!connect_take_frame(&rest, &event, err) || !take_event(request, event, err))
            return false;
    }
    if (rest.len < request->body.len)
        buf_drop_front(&request->body, request->body.len - rest.len);
    return true;
}

static bool take_piece(struct request *request, struct span piece)
{
    struct feeder *feeder = request->route_context;
    if (piece.len && request->route_state.len >= WRITE_BYTES)
        return false;
    feeder->body_has_ended = !piece.len;
    struct error err = {0};
    if (!buffer_limit_check_body(request, piece.len))
        return true;
    buf_add_span(&request->body, piece);
    if (command_check_message(request, take_frames(request, &err), &err))
        go_on(request);
    return true;
}

void command_stream_input(struct request *request, const struct gateway_services *services)
{
    (void)services;
    begin_feeding(request);
    request->body.max = config_max_message(request->config);
    request->take_body = take_piece;
    request->takes_body_at_once = true;
}
