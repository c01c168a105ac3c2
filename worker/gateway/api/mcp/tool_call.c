#include "gateway/api/mcp/tool_call.h"

#include <string.h>

#include "client/session_client.h"
#include "client/session_notes.h"
#include "common/json.h"
#include "common/json_write.h"
#include "gateway/api/mcp/session_calls.h"
#include "gateway/api/mcp/settings.h"
#include "gateway/api/steps.h"
#include "job/path.h"
#include "mcp/content.h"
#include "mcp/tools.h"

/* Version 2 of Python's client refuses an event of over 1 MiB. */
#define STREAMED_IMAGE_BYTES (600 * KIB)

enum { CLOSING_MS = 1000 }; /* What a close that nobody waits for is given to free its room. */

/* The ways in which a call ends. */

static void answer(struct mcp_exchange *exchange)
{
    struct buf response = {.max = MCP_CONTENT_BYTES + 16 * KIB};
    bool has_handle = mcp_exchange_is_stateless(exchange) && exchange->session.has_sandbox;
    if (exchange->has_untold_handle && exchange->call.failed)
        buf_add_text(&exchange->notes,
                     "This call had no `" MCP_HANDLE_ARGUMENT "`, so it ran in a new, empty one. "
                     "If an earlier result gave a handle, pass that to go on with your work.\n");
    if (exchange->notes.len)
        mcp_add_note(&exchange->call.content, "[note] %s", buf_text(&exchange->notes));
    mcp_call_respond(&exchange->call, &exchange->message, has_handle ? exchange->secret : NULL,
                     &response);
    exchange->has_untold_handle = false;
    mcp_exchange_answer(exchange, 200, response);
}

void mcp_fail_call(struct mcp_exchange *exchange, const char *text)
{
    mcp_call_fail(&exchange->call, "%s", text);
    answer(exchange);
}

static void fail_for_handle(struct mcp_exchange *exchange, const char *cause)
{
    exchange->session.has_sandbox = false;
    mcp_call_fail(&exchange->call, "%s `" MCP_HANDLE_ARGUMENT "` out to get a new, empty one.",
                  cause);
    answer(exchange);
}

static void answer_sandbox_is_not_found(struct mcp_exchange *exchange)
{
    if (exchange->had_sandbox)
        fail_for_handle(exchange, "This sandbox has been closed, and its files and variables are "
                                  "gone. One that is idle after its first call may be closed to "
                                  "make room for others. Leave");
    else
        fail_for_handle(exchange, "No sandbox has this handle: it is mistyped or made up. Pass the "
                                  "handle exactly as an earlier result gave it, or leave");
}

static void answer_sandbox_is_gone(struct mcp_exchange *exchange, const struct result_view *result)
{
    if (!mcp_exchange_is_stateless(exchange))
        mcp_exchange_refuse_session(exchange);
    else if (result_view_has_error(result, "session_expired"))
        fail_for_handle(exchange,
                        "This sandbox has expired, and its files and variables are gone. Leave");
    else if (result_view_has_error(result, "session_lost"))
        fail_for_handle(exchange, "This sandbox was lost in a crash, perhaps during this call, and "
                                  "its files and variables are gone. Leave");
    else
        mcp_find_if_sandbox_existed(exchange, answer_sandbox_is_not_found);
}

/* A request that its client has cancelled gets no response. One that the operator has, does. */
static void answer_unless_cancelled(struct mcp_exchange *exchange)
{
    if (exchange->is_cancelled_by_client && exchange->request->is_streaming)
        mcp_exchange_answer(exchange, 200, (struct buf){0});
    else
        answer(exchange);
}

/* Sending. */

static struct buf begin_job(struct mcp_exchange *exchange, enum op op)
{
    struct request *request = exchange->request;
    struct buf job = mcp_exchange_begin_job(exchange, op);
    bool runs_code = op == OP_RUN || op == OP_TURN;
    if (*exchange->job_id && (runs_code || op == OP_PROCESS_READ))
        json_put_text(&job, "id", exchange->job_id);
    if (runs_code && request->on_keep_alive)
        json_put_bool(&job, "stream", true);
    return job;
}

static void on_output(struct request *request, struct span json)
{
    AUTO_ARENA struct arena arena = {0};
    mcp_exchange_send_progress(request->route_context, json_string(json_get(json, "text"), &arena));
}

static void send_sign_of_life(struct request *request)
{
    mcp_exchange_send_progress(request->route_context, (struct span){0});
}

/* The stream is planned already, and begins when it has something to say. */
static void on_stream_start(struct request *request, const char *job_id)
{
    (void)request;
    (void)job_id;
}

static void on_result(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    struct mcp_exchange *exchange = request->route_context;
    session_notes_add(&exchange->notes, result);
    if (session_client_is_gone(result)) {
        answer_sandbox_is_gone(exchange, result);
    } else if (result->status == STATUS_CANCELLED && *exchange->job_id) {
        mcp_call_fail(&exchange->call, "The call was cancelled.");
        mcp_find_who_cancelled(exchange, answer_unless_cancelled);
    } else {
        exchange->on_result(exchange, result);
    }
}

#define HANDLERS                                                                                   \
    .on_result = on_result, .on_stream_start = on_stream_start, .on_output = on_output,            \
    .takes_invalid = true

static void submit(struct mcp_exchange *exchange, enum op op, struct buf *job,
                   mcp_step_handler *then)
{
    static const struct job_handlers lasting = {HANDLERS};
    static const struct job_handlers ending = {HANDLERS, .ends_with_client = true};
    static const struct job_handlers opening = {HANDLERS, .owns_session = true};
    const struct job_handlers *handlers = &lasting;
    /* Only the stateless revision takes a closed stream for a cancellation. But a read would take
     * output that nobody gets. */
    bool is_stateless = mcp_exchange_is_stateless(exchange);
    if (op == OP_PROCESS_READ || (is_stateless && (op == OP_RUN || op == OP_TURN)))
        handlers = &ending;
    else if (is_stateless && op == OP_OPEN)
        handlers = &opening;
    exchange->on_result = then;
    route_step_submit(exchange->request, job, handlers);
}

static void submit_step(struct mcp_exchange *exchange, const struct mcp_step *step,
                        mcp_step_handler *then)
{
    struct buf job = begin_job(exchange, step->op);
    mcp_step_put(step, (struct span){0}, &job);
    submit(exchange, step->op, &job, then);
}

static void give_result_to_tool(struct mcp_exchange *exchange, const struct result_view *result)
{
    if (exchange->request->status)
        exchange->call.image_bytes = STREAMED_IMAGE_BYTES;
    mcp_call_take_result(&exchange->call, result);
}

/* Code in a language that the sandbox lacks is a plain job, with a copy of the sandbox's files. */

static void on_copied_back(struct mcp_exchange *exchange, const struct result_view *result)
{
    if (result->status != STATUS_OK)
        mcp_call_fail(&exchange->call, "The program ran, but its files were not all kept: %s",
                      result->error_message ?: result->status_text);
    answer(exchange);
}

static void open_entry(struct buf *step, const char *path, struct arena *arena)
{
    json_open_object(step, NULL);
    json_put_text(step, "path", path_as_literal(path, arena));
}

/* Returns how many. */
static size_t put_changes(const struct result_view *result, struct buf *step)
{
    AUTO_ARENA struct arena arena = {0};
    size_t count = 0;
    json_open_array(step, "files");
    for (struct json_members it = {.rest = result->deleted_json}; json_next(&it); count++) {
        open_entry(step, json_string(it.value, &arena).data ?: "", &arena);
        json_put_bool(step, "delete", true);
        json_close_object(step);
    }
    for (struct json_members it = {.rest = result->files_json}; json_next(&it);) {
        struct file_view file = file_view_decode(it.value, &arena);
        if (file.omitted)
            continue;
        open_entry(step, file.path, &arena);
        if (file.blob)
            json_put_text(step, "blob", file.blob);
        else
            json_put_raw(step, "content_base64", file.base64_json);
        json_close_object(step);
        count++;
    }
    json_close_array(step);
    return count;
}

static void on_plain_job(struct mcp_exchange *exchange, const struct result_view *result)
{
    give_result_to_tool(exchange, result);
    if (exchange->copy.left_out)
        buf_add_text(&exchange->notes, "Some of the sandbox's files were too large or too many to "
                                       "be copied for this language.\n");
    if (result->files_truncated)
        buf_add_text(&exchange->notes, "Some of the program's files were too large to be kept.\n");
    AUTO_BUF struct buf step = begin_job(exchange, OP_WRITE);
    if (put_changes(result, &step))
        submit(exchange, OP_WRITE, &step, on_copied_back);
    else
        answer(exchange);
}

static void submit_plain_job(struct mcp_exchange *exchange)
{
    AUTO_BUF struct buf settings = {.max = KIB};
    json_open_object(&settings, NULL);
    mcp_settings_put_limits(exchange->request->config, &settings);
    json_close_object(&settings);
    struct buf job = begin_job(exchange, OP_RUN);
    mcp_step_put(&exchange->call.step, buf_span(&settings), &job);
    carried_files_write_beside(&exchange->files, exchange->call.step.language, &job);
    carried_files_free(&exchange->files);
    submit(exchange, OP_RUN, &job, on_plain_job);
}

static mcp_step_handler on_copied;

static void copy_more(struct mcp_exchange *exchange)
{
    if (folder_copy_next(&exchange->copy, &exchange->step))
        submit_step(exchange, &exchange->step, on_copied);
    else
        submit_plain_job(exchange);
}

static void on_copied(struct mcp_exchange *exchange, const struct result_view *result)
{
    folder_copy_take(&exchange->copy, result);
    copy_more(exchange);
}

static void begin_copy(struct mcp_exchange *exchange)
{
    const struct config *config = exchange->request->config;
    exchange->files.max_bytes = config_max_message(config) / 2;
    exchange->copy = (struct folder_copy){.config = config,
                                          .files = &exchange->files,
                                          .bytes_left = session_client_piece_bytes(config)};
    exchange->request->route_bytes += exchange->copy.bytes_left;
    request_recount(exchange->request);
    copy_more(exchange);
}

/* The tool's own steps. */

static mcp_step_handler on_step;

static void advance(struct mcp_exchange *exchange)
{
    const struct mcp_step *step = &exchange->call.step;
    if (!exchange->call.on_result)
        answer(exchange);
    else if (step->op == OP_TURN &&
             !mcp_settings_run_in_sandbox(exchange->request->config, step->language))
        begin_copy(exchange);
    else
        submit_step(exchange, step, on_step);
}

static void on_step(struct mcp_exchange *exchange, const struct result_view *result)
{
    give_result_to_tool(exchange, result);
    advance(exchange);
}

/* The first call opens the sandbox. Calls that do so together send the same open, which is fine. */

static mcp_next_stage open_sandbox;

/* A worker cannot pause a sandbox that has a process, so a few that were left can fill it. */
static void make_room_in_workers(struct mcp_exchange *exchange)
{
    exchange->workers_were_full = true;
    /* A close of the first name follows its failed open, and might come after the second. */
    if (mcp_exchange_is_stateless(exchange))
        mcp_exchange_make_secret(exchange);
    mcp_make_room_for_sandbox(exchange, open_sandbox);
}

static void on_opened(struct mcp_exchange *exchange, const struct result_view *result)
{
    if (result_view_has_error(result, "too_many_sessions") && !exchange->workers_were_full) {
        make_room_in_workers(exchange);
    } else if (result->status != STATUS_OK) {
        mcp_call_fail(&exchange->call, "No sandbox could be started: %s",
                      result->error_message ?: result->status_text);
        answer(exchange);
    } else if (mcp_exchange_is_stateless(exchange)) {
        advance(exchange);
        /* If no step follows the open, the sandbox is closed, and the answer has no handle. */
        exchange->session.has_sandbox = exchange->request->pending_job;
        exchange->has_untold_handle = exchange->session.has_sandbox;
    } else {
        mcp_note_sandbox(exchange, advance);
    }
}

static void open_sandbox(struct mcp_exchange *exchange)
{
    struct buf job = begin_job(exchange, OP_OPEN);
    mcp_settings_put_open(exchange->request->config, &job);
    if (exchange->workers_were_full)
        exchange->request->job_delay_ms = CLOSING_MS;
    submit(exchange, OP_OPEN, &job, on_opened);
}

static void begin_steps(struct mcp_exchange *exchange)
{
    struct request *request = exchange->request;
    if (strcasestr(request_header(request, "Accept") ?: "", "text/event-stream")) {
        request_plan_stream(request, "text/event-stream", span_of(":\n\n"));
        if (exchange->message.progress_token.data)
            request->on_keep_alive = send_sign_of_life;
    }
    if (exchange->call.on_result && !exchange->session.has_sandbox)
        mcp_make_room_for_sandbox(exchange, open_sandbox);
    else
        advance(exchange);
}

void mcp_serve_call(struct mcp_exchange *exchange)
{
    struct buf refusal = {.max = 16 * KIB};
    if (!mcp_tools_begin_call(&exchange->call, &exchange->offer, &exchange->message, &refusal)) {
        mcp_exchange_answer(exchange, mcp_exchange_is_stateless(exchange) ? 400 : 200, refusal);
        return;
    }
    exchange->is_calling = true;
    if (!mcp_exchange_is_stateless(exchange)) {
        if (exchange->call.may_wait)
            uuid_generate(exchange->job_id);
        mcp_find_session(exchange, begin_steps);
        return;
    }
    struct span handle = mcp_call_text(&exchange->call, MCP_HANDLE_ARGUMENT);
    /* Only a step shows whether a handle is good, so a call without one does not repeat it. */
    exchange->session.has_sandbox = handle.len && exchange->call.on_result;
    if (handle.len)
        mcp_exchange_use_secret(exchange, handle.data);
    else
        mcp_exchange_make_secret(exchange);
    begin_steps(exchange);
}
