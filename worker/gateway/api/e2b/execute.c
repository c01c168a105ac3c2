#include "gateway/api/e2b/execute.h"

#include <stdlib.h>

#include "client/output_merger.h"
#include "common/json_write.h"
#include "gateway/api/e2b/call.h"
#include "gateway/api/e2b/contexts.h"
#include "gateway/api/e2b/execution_lines.h"
#include "gateway/api/e2b/sandbox.h"

#define MAX_UNSENT_BYTES (8 * MIB)

/* The answer. The route's context is an output_merger. */

static void send_line(void *request, struct span line)
{
    request_send_bytes(request, line);
}

static struct e2b_line_sink sink_of(struct request *request)
{
    return (struct e2b_line_sink){.send = send_line, .context = request};
}

static void show_output(void *request, int stream, struct span bytes)
{
    e2b_send_output(sink_of(request), stream, bytes);
}

static void show_restart(void *request)
{
    show_output(request, STREAM_STDERR,
                span_of("sandq: the output so far was not final, and follows from its start\n"));
}

static void free_merger(void *merger)
{
    output_merger_free(merger);
    free(merger);
}

/* The status waits for the first line, so that an unknown context can still be a 404. */
static void on_stream_start(struct request *request, const char *job_id)
{
    (void)job_id;
    struct output_merger *merger = must_alloc(sizeof *merger);
    *merger =
        (struct output_merger){.show = show_output, .restart = show_restart, .context = request};
    request->route_context = merger;
    request->free_route_context = free_merger;
    request_plan_stream(request, "application/x-ndjson", span_of(E2B_KEEP_ALIVE_LINE));
}

static void on_output(struct request *request, struct span json)
{
    /* The merger takes this for a lost piece, and so leaves the rest to the result. */
    if (request->stream.len - request->stream_sent > MAX_UNSENT_BYTES)
        return;
    AUTO_ARENA struct arena arena = {0};
    struct output_merger *merger = request->route_context;
    struct output_piece piece = output_piece_decode(json, &arena);
    output_merger_add(merger, &piece);
    request->route_bytes =
        merger->streams[STREAM_STDOUT].shown.len + merger->streams[STREAM_STDERR].shown.len;
    request_recount(request);
}

static void answer_error(struct request *request, const struct http_error *error)
{
    if (!request->status) {
        e2b_answer_error(request, error);
    } else if (e2b_error_is_of_dead_sandbox(error)) {
        /* The SDK answers a broken connection by asking whether the sandbox still runs. */
        request_drop(request);
    } else {
        e2b_send_fault(sink_of(request), error->message);
        request_end_stream(request);
    }
}

static void end_answer(struct request *request, const struct result_view *turn, struct buf *json)
{
    (void)json;
    /* A kill, a pause and a sandbox's timeout cancel its turn too, but this sandbox still runs. */
    if (turn->status == STATUS_CANCELLED) {
        request_fail(request, NULL, 409, "cancelled", "the code was interrupted by a cancel");
        return;
    }
    const struct output_merger *merger = request->route_context;
    bool is_cut[] = {merger->streams[STREAM_STDOUT].cut, merger->streams[STREAM_STDERR].cut};
    e2b_send_notes(sink_of(request), turn, is_cut);
    e2b_send_outcome(sink_of(request), turn);
    request_end_stream(request);
}

static void on_result(struct request *request, const struct result_view *turn, struct buf *json)
{
    output_merger_finish(request->route_context, turn);
    if (e2b_is_outcome_of_code(turn) || turn->status == STATUS_CANCELLED) {
        /* The code may have run, which no status but 200 would admit. */
        request_send_bytes(request, span_of(E2B_KEEP_ALIVE_LINE));
        e2b_confirm_result(request, json, end_answer);
    } else {
        request_answer_error(request, e2b_error_of_result(request, turn));
    }
}

/* The request. */

enum { CODE, CONTEXT_ID, LANGUAGE, ENV_VARS, FIELD_COUNT };

static bool read_body(struct request *request, struct e2b_body *body, const char **language)
{
    static const char *const fields[FIELD_COUNT] = {"code", "context_id", "language", "env_vars"};
    if (!e2b_body_read(body, request, fields, FIELD_COUNT) ||
        !e2b_body_language(body, LANGUAGE, language))
        return false;
    if (*language && body->values[CONTEXT_ID].data)
        return error_set(&body->err, ERR_INVALID, "give context_id or language, not both");
    return field_has_type(&body->in, body->values[ENV_VARS], JSON_OBJECT) ||
           error_wrap(&body->err, "env_vars");
}

static void put_env(struct span variables, struct buf *turn)
{
    json_open_object(turn, "env");
    cell_put_variables(turn);
    json_put_text(turn, "SANDQ_DISPLAY_DATA", "1");
    for (struct json_members each = {.rest = variables}; json_next(&each);)
        json_put_member(turn, each.key, each.value);
    json_close_object(turn);
}

/* The client keeps the time, and hangs up when that is over. */
static void put_limits(const struct request *request, struct buf *turn)
{
    struct limits ceilings = request_ceilings(request);
    json_open_object(turn, "limits");
    json_put_int(turn, "timeout_ms", ceilings.timeout_ms);
    json_put_int(turn, "output_bytes", ceilings.output_bytes);
    json_close_object(turn);
}

static void serve_execute(struct request *request, const struct gateway_services *services)
{
    (void)services;
    static const struct job_handlers handlers = {
        .on_stream_start = on_stream_start,
        .on_output = on_output,
        .on_result = on_result,
        .ends_with_client = true,
    };
    const char *language = NULL;
    struct e2b_body body;
    if (!read_body(request, &body, &language)) {
        e2b_body_refuse(&body);
        return;
    }
    struct buf turn = e2b_step_begin(request, OP_TURN);
    json_put_raw(&turn, "code", body.values[CODE]);
    json_put_raw(&turn, "interpreter", body.values[CONTEXT_ID]);
    json_put_text(&turn, "language", language);
    json_put_bool(&turn, "stream", true);
    json_open_array(&turn, "outputs");
    json_close_array(&turn);
    put_env(body.values[ENV_VARS], &turn);
    put_limits(request, &turn);
    route_step_submit(request, &turn, &handlers);
}

static const struct route routes[] = {
    {"POST", "/execute", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_execute},
};

const struct protocol e2b_execute_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .answer_error = answer_error,
    .look_up = e2b_look_up_with_token,
    .needs_sandbox_header = true,
    .retries_as_new_job = true,
};
