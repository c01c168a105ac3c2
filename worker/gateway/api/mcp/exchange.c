#include "gateway/api/mcp/exchange.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/json_write.h"
#include "common/utf8.h"
#include "gateway/api/steps.h"
#include "gateway/services.h"

static void free_call(struct mcp_exchange *exchange)
{
    mcp_call_free(&exchange->call);
    buf_free(&exchange->notes);
    carried_files_free(&exchange->files);
    folder_copy_free(&exchange->copy);
    mcp_step_free(&exchange->step);
}

static void free_exchange(void *context)
{
    struct mcp_exchange *exchange = context;
    struct request *request = exchange->request;
    /* Nobody could ever use this sandbox. */
    if (exchange->has_untold_handle && !request->state->draining)
        pending_jobs_close_session(request->services->pending_jobs, request->tenant,
                                   exchange->session.key.name);
    free_call(exchange);
    buf_free(&exchange->batch.responses);
    free(exchange);
}

struct mcp_exchange *mcp_exchange_create(struct request *request)
{
    struct mcp_exchange *exchange = must_alloc(sizeof *exchange);
    exchange->request = request;
    request->route_context = exchange;
    request->free_route_context = free_exchange;
    return exchange;
}

void mcp_exchange_begin_message(struct mcp_exchange *exchange, struct mcp_message message)
{
    free_call(exchange);
    *exchange = (struct mcp_exchange){
        .request = exchange->request,
        .message = message,
        .offer = exchange->offer,
        .session = exchange->session,
        .batch = exchange->batch,
        .notes.max = 16 * KIB,
    };
    exchange->request->on_keep_alive = NULL;
}

bool mcp_exchange_is_stateless(const struct mcp_exchange *exchange)
{
    return exchange->message.version.data;
}

void mcp_exchange_make_secret(struct mcp_exchange *exchange)
{
    char secret[MCP_SECRET_SIZE];
    text_format(secret, sizeof secret, "%s%016" PRIx64 "%016" PRIx64,
                mcp_exchange_is_stateless(exchange) ? "sbx_" : "", random_u64(), random_u64());
    mcp_exchange_use_secret(exchange, secret);
}

void mcp_exchange_use_secret(struct mcp_exchange *exchange, const char *secret)
{
    struct request *request = exchange->request;
    char hash[SHA256_HEX_SIZE];
    struct sha256 *sum = sha256_begin();
    sha256_add_piece(sum, span_of(request->tenant));
    sha256_add_piece(sum, span_of(mcp_exchange_is_stateless(exchange) ? "handle" : "session"));
    sha256_add_piece(sum, span_of(secret));
    sha256_end_hex(sum, hash);
    text_format(exchange->secret, sizeof exchange->secret, "%s", secret);
    exchange->session.key = (struct session_key){
        .tenant = request->tenant,
        .name = arena_printf(&request->arena, MCP_NAME_PREFIX "%.32s", hash),
    };
}

static const char *as_name(struct request *request, struct span text)
{
    AUTO_BUF struct buf escaped = {.max = 4 * MAX_ID_BYTES};
    if (!text.len)
        return NULL;
    utf8_add_escaped(&escaped, utf8_head(text, MAX_ID_BYTES));
    return arena_copy(&request->arena, utf8_head(buf_span(&escaped), MAX_ID_BYTES));
}

const char *mcp_exchange_user(const struct mcp_exchange *exchange)
{
    return as_name(exchange->request, span_of(request_header(exchange->request, "Sandq-User")));
}

const char *mcp_exchange_agent(const struct mcp_exchange *exchange)
{
    struct request *request = exchange->request;
    struct span name = span_of(request_header(request, "Sandq-Agent"));
    if (!name.len)
        name = mcp_client_name(&exchange->message, &request->arena);
    return as_name(request, name) ?: exchange->session.agent;
}

struct buf mcp_exchange_begin_job(struct mcp_exchange *exchange, enum op op)
{
    struct request *request = exchange->request;
    struct buf job = {.max = config_max_message(request->config)};
    if (op == OP_RUN)
        json_open_object(&job, NULL);
    else
        job = route_step_begin(request, op, exchange->session.key.name);
    json_open_object(&job, "context");
    json_put_text(&job, "user_id", mcp_exchange_user(exchange));
    json_put_text(&job, "agent_id", mcp_exchange_agent(exchange));
    json_close_object(&job);
    return job;
}

static void add_to_batch(struct mcp_exchange *exchange, struct span response)
{
    struct buf *responses = &exchange->batch.responses;
    size_t before = responses->len;
    if (response.len && mcp_wants_response(&exchange->message))
        json_put_raw(responses, NULL, response);
    mcp_bound_response(&exchange->message, before, responses);
    exchange->request->route_bytes += responses->len - before;
    request_recount(exchange->request);
}

void mcp_exchange_answer(struct mcp_exchange *exchange, unsigned status, struct buf response)
{
    struct request *request = exchange->request;
    if (exchange->batch.serve_next) {
        add_to_batch(exchange, buf_span(&response));
        buf_free(&response);
        exchange->batch.serve_next(exchange);
    } else if (!response.len && request->is_streaming) {
        request_send_bytes(request, request->keep_alive);
        request_end_stream(request);
    } else if (!response.len) {
        request_answer(request, 202, "text/plain", response);
    } else if (!request->status) {
        request_answer_json(request, status, response);
    } else {
        request_end_events(request, "message", buf_span(&response));
        buf_free(&response);
    }
}

void mcp_exchange_refuse(struct mcp_exchange *exchange, unsigned status, enum mcp_code code,
                         const char *reason)
{
    struct buf response = {.max = 16 * KIB};
    mcp_write_error(&exchange->message, code, reason, &response);
    mcp_exchange_answer(exchange, status, response);
}

void mcp_exchange_refuse_session(struct mcp_exchange *exchange)
{
    mcp_exchange_refuse(exchange, 404, MCP_INVALID_REQUEST,
                        "no session has this " MCP_SESSION_HEADER ": it has ended, with its "
                        "sandbox, or never began; send initialize for a new one");
}

void mcp_exchange_send_progress(struct mcp_exchange *exchange, struct span text)
{
    AUTO_BUF struct buf notification = {.max = MCP_PROGRESS_BYTES};
    mcp_write_progress(&exchange->message, ++exchange->progress_count, text, &notification);
    if (notification.overflowed)
        return;
    request_send_bytes(exchange->request, span_of("")); /* Begins the stream. */
    request_send_event(exchange->request, "message", buf_span(&notification));
}
