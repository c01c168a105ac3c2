#include "gateway/api/mcp/mcp.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "gateway/api/mcp/session_calls.h"
#include "gateway/api/mcp/settings.h"
#include "gateway/api/mcp/tool_call.h"
#include "gateway/api/sandq/sandq.h"
#include "gateway/api/steps.h"
#include "gateway/cors.h"
#include "mcp/tools.h"

#define VERSION_HEADER "MCP-Protocol-Version"
#define BATCH_VERSION "2025-03-26"

static struct mcp_exchange *exchange_of(struct request *request)
{
    return request->route_context ?: mcp_exchange_create(request);
}

/* Returns false if it has answered. */
static bool check_origin(struct request *request)
{
    const char *origin = request_header(request, "Origin");
    if (!origin || cors_trust(&request->config->gateway, origin) != ORIGIN_UNKNOWN)
        return true;
    mcp_exchange_refuse(exchange_of(request), 403, MCP_INVALID_REQUEST,
                        "pages of this origin may not call the gateway; have the operator add it "
                        "to gateway.cors_origins");
    return false;
}

static void look_up(struct request *request)
{
    check_origin(request);
}

static void answer_error(struct request *request, const struct http_error *error)
{
    struct mcp_exchange *exchange = exchange_of(request);
    /* Its message would say to fetch the job, which a model cannot do. */
    if (exchange->is_calling && error->job_id && !error->result)
        mcp_fail_call(exchange,
                      arena_printf(&request->arena,
                                   "No result came (%s), but the call may have run, or may yet. "
                                   "Look at the sandbox's state before you repeat it.",
                                   error->code));
    else if (exchange->is_calling)
        mcp_fail_call(exchange, error->message);
    else if (check_origin(request))
        mcp_exchange_refuse(exchange, error->status,
                            error->status >= 429 ? MCP_INTERNAL_ERROR : MCP_INVALID_REQUEST,
                            error->message);
}

/* For any message but a call of a tool. */
static void respond(struct mcp_exchange *exchange)
{
    const struct mcp_message *message = &exchange->message;
    struct buf response = {.max = MIB};
    exchange->offer.toolchain_reports = buf_span(&exchange->request->state->runtimes.reports);
    mcp_tools_respond(&exchange->offer, message, &response);
    unsigned status = 200;
    if (message->kind == MCP_REFUSE && message->code != MCP_METHOD_NOT_FOUND)
        status = 400;
    /* To a client that has a session, 404 would mean that it has ended. */
    else if (message->kind == MCP_REFUSE && mcp_exchange_is_stateless(exchange))
        status = 404;
    mcp_exchange_answer(exchange, status, response);
}

/* The revision without sessions repeats parts of the body in headers, for proxies to go by. */

static bool header_matches(struct request *request, const char *name, struct span value)
{
    static const char before[] = "=?base64?";
    static const char after[] = "?=";
    const char *text = request_header(request, name);
    if (!text)
        return false;
    struct span given = span_of(text);
    AUTO_BUF struct buf decoded = {.max = given.len};
    if (starts_with(text, before) && given.len >= strlen(before) + strlen(after) &&
        strcmp(text + given.len - strlen(after), after) == 0) {
        span_take(&given, strlen(before));
        given.len -= strlen(after);
        if (!base64_decode(&decoded, given))
            return false;
        given = buf_span(&decoded);
    }
    struct span wanted = json_string(value, &request->arena);
    return wanted.data && wanted.len == given.len && !memcmp(wanted.data, given.data, given.len);
}

static const char *find_wrong_header(struct request *request, const struct mcp_message *message)
{
    struct span tool = json_get(message->params, "name");
    if (!header_matches(request, VERSION_HEADER, message->version))
        return VERSION_HEADER;
    /* A revision that sandq does not know may have other headers. */
    if (message->kind == MCP_REFUSE && message->code == MCP_UNSUPPORTED_VERSION)
        return NULL;
    if (!header_matches(request, "Mcp-Method", message->method))
        return "Mcp-Method";
    if (message->kind == MCP_CALL_TOOL && tool.data && !header_matches(request, "Mcp-Name", tool))
        return "Mcp-Name";
    return NULL;
}

static void serve_stateless(struct mcp_exchange *exchange)
{
    struct request *request = exchange->request;
    const char *wrong = find_wrong_header(request, &exchange->message);
    if (wrong)
        mcp_exchange_refuse(exchange, 400, MCP_HEADER_MISMATCH,
                            arena_printf(&request->arena,
                                         "the header %s is missing, or differs from the body",
                                         wrong));
    else if (exchange->message.kind == MCP_CALL_TOOL)
        mcp_serve_call(exchange);
    else
        respond(exchange);
}

/* The revisions with a handshake. */

static void answer_initialize(struct mcp_exchange *exchange)
{
    respond(exchange);
    request_add_header(exchange->request, MCP_SESSION_HEADER, exchange->secret);
    request_add_header(exchange->request, "Access-Control-Expose-Headers", MCP_SESSION_HEADER);
}

static void refuse_version(struct mcp_exchange *exchange, const char *version)
{
    AUTO_BUF struct buf quoted = {.max = KIB};
    json_put_text(&quoted, NULL, arena_printf(&exchange->request->arena, "%.64s", version));
    exchange->message.version = span_of(arena_copy(&exchange->request->arena, buf_span(&quoted)));
    mcp_exchange_refuse(exchange, 400, MCP_UNSUPPORTED_VERSION, "unsupported protocol version");
}

/* Returns false if it has answered. */
static bool take_session_headers(struct mcp_exchange *exchange)
{
    const char *version = request_header(exchange->request, VERSION_HEADER);
    const char *id = request_header(exchange->request, MCP_SESSION_HEADER);
    if (span_is(span_of(version), MCP_STATELESS_VERSION))
        mcp_exchange_refuse(exchange, 400, MCP_INVALID_PARAMS,
                            "this revision has no sessions, and each request names it in _meta");
    else if (version && !mcp_is_handshake_version(version))
        refuse_version(exchange, version);
    else if (!is_set(id))
        mcp_exchange_refuse(exchange, 400, MCP_INVALID_REQUEST,
                            "send initialize first, and then the " MCP_SESSION_HEADER
                            " that its answer has");
    else
        mcp_exchange_use_secret(exchange, id);
    return !exchange->request->status;
}

/* Such a message has nothing to act on, or belongs to no session. */
static bool is_answered_at_once(const struct mcp_exchange *exchange)
{
    const struct mcp_message *message = &exchange->message;
    if (message->kind == MCP_REFUSE)
        return message->code != MCP_METHOD_NOT_FOUND;
    return (message->kind == MCP_IGNORE || message->kind == MCP_CANCEL) &&
           span_is(span_of(request_header(exchange->request, VERSION_HEADER)),
                   MCP_STATELESS_VERSION);
}

static void serve_in_session(struct mcp_exchange *exchange)
{
    if (exchange->message.kind == MCP_CALL_TOOL)
        mcp_serve_call(exchange);
    else
        mcp_find_session(exchange, respond);
}

static void serve_message(struct mcp_exchange *exchange)
{
    if (mcp_exchange_is_stateless(exchange)) {
        serve_stateless(exchange);
    } else if (is_answered_at_once(exchange)) {
        respond(exchange);
    } else if (exchange->message.kind == MCP_INITIALIZE) {
        mcp_exchange_make_secret(exchange);
        exchange->session.agent = mcp_exchange_agent(exchange);
        mcp_begin_session(exchange, answer_initialize);
    } else if (take_session_headers(exchange)) {
        serve_in_session(exchange);
    }
}

/* Batches, which only one revision has. Its clients need not send the header that names it. */

static void end_batch(struct mcp_exchange *exchange)
{
    struct buf responses = exchange->batch.responses;
    exchange->batch = (struct mcp_batch){0};
    exchange->request->route_bytes -= responses.len - strlen("[");
    if (span_is(buf_span(&responses), "["))
        buf_free(&responses);
    else
        json_close_array(&responses);
    mcp_exchange_answer(exchange, 200, responses);
}

static void serve_next_of_batch(struct mcp_exchange *exchange)
{
    struct mcp_line *rest = &exchange->batch.rest;
    if (!rest->count) {
        end_batch(exchange);
        return;
    }
    rest->count--;
    mcp_exchange_begin_message(exchange, *rest->messages++);
    if (exchange->message.kind == MCP_INITIALIZE || mcp_exchange_is_stateless(exchange))
        mcp_exchange_refuse(exchange, 400, MCP_INVALID_REQUEST,
                            "this request cannot be in a batch; send it by itself");
    else if (exchange->request->state->draining)
        mcp_exchange_refuse(exchange, 503, MCP_INTERNAL_ERROR,
                            "this gateway is stopping, so the request did not run; send it again");
    else if (exchange->message.kind == MCP_CALL_TOOL || exchange->message.kind == MCP_CANCEL)
        serve_in_session(exchange);
    else
        respond(exchange);
}

static void begin_batch(struct mcp_exchange *exchange)
{
    exchange->batch.responses.max = config_max_message(exchange->request->config);
    json_open_array(&exchange->batch.responses, NULL);
    exchange->batch.serve_next = serve_next_of_batch;
    serve_next_of_batch(exchange);
}

static void serve_batch(struct mcp_exchange *exchange, struct mcp_line line)
{
    const char *version = request_header(exchange->request, VERSION_HEADER);
    exchange->batch.rest = line;
    if (version && strcmp(version, BATCH_VERSION) != 0)
        mcp_exchange_refuse(exchange, 400, MCP_INVALID_REQUEST,
                            "only revision " BATCH_VERSION " has batches; send one message");
    else if (take_session_headers(exchange))
        mcp_find_session(exchange, begin_batch);
}

static void serve_post(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct mcp_exchange *exchange = exchange_of(request);
    struct span body = {arena_copy(&request->arena, buf_span(&request->body)), request->body.len};
    request->route_bytes = 3 * body.len; /* It, its decoded text, and its step. */
    struct mcp_line line = mcp_parse(body, &request->arena);
    if (!line.count) {
        mcp_exchange_refuse(exchange, 400, MCP_INVALID_REQUEST,
                            "the body must be a JSON-RPC message");
        return;
    }
    if (!line.is_batch)
        mcp_exchange_begin_message(exchange, line.messages[0]);
    exchange->offer = mcp_settings_offer(request, mcp_exchange_is_stateless(exchange));
    if (line.is_batch)
        serve_batch(exchange, line);
    else
        serve_message(exchange);
}

static void on_closed(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)result;
    (void)json;
    request_answer(request, 204, "text/plain", (struct buf){0});
}

/* A first call that is opening the sandbox just now closes it by itself. */
static void close_sandbox(struct mcp_exchange *exchange)
{
    static const struct job_handlers handlers = {.on_result = on_closed, .takes_invalid = true};
    if (!exchange->session.has_sandbox) {
        on_closed(exchange->request, NULL, NULL);
        return;
    }
    struct buf step = mcp_exchange_begin_job(exchange, OP_CLOSE);
    route_step_submit(exchange->request, &step, &handlers);
}

static void serve_delete(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct mcp_exchange *exchange = exchange_of(request);
    if (take_session_headers(exchange))
        mcp_end_session(exchange, close_sandbox);
}

static const struct route routes[] = {
    {"POST", "/mcp", AUTH_KEY, WAITS_FOR_JOB, serve_post},
    {"DELETE", "/mcp", AUTH_KEY, WAITS_FOR_JOB, serve_delete},
};

const struct protocol mcp_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .find_key = sandq_find_key,
    .answer_error = answer_error,
    .look_up = look_up,
    .retries_as_new_job = true,
    .ignores_last_slash = true,
};
