#include "gateway/api/mcp/exchange.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/json_write.h"
#include "common/utf8.h"
#include "gateway/api/steps.h"
#include "gateway/services.h"

static void free_exchange(void *context)
{
    struct mcp_exchange *exchange = context;
    struct request *request = exchange->request;
    /* Nobody could ever use this sandbox. */
    if (exchange->has_untold_handle && !request->state->draining)
        pending_jobs_close_session(request->services->pending_jobs, request->tenant,
                                   exchange->session.key.name);
    mcp_call_free(&exchange->call);
    buf_free(&exchange->notes);
    carried_files_free(&exchange->files);
    folder_copy_free(&exchange->copy);
    mcp_step_free(&exchange->step);
    free(exchange);
}

struct mcp_exchange *mcp_exchange_create(struct request *request)
{
    struct mcp_exchange *exchange = must_alloc(sizeof *exchange);
    exchange->request = request;
    exchange->notes.max = 16 * KIB;
    request->route_context = exchange;
    request->free_route_context = free_exchange;
    return exchange;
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
    json_put_text(&job, "user_id",
                  as_name(request, span_of(request_header(request, "Sandq-User"))));
    json_put_text(&job, "agent_id", mcp_exchange_agent(exchange));
    json_close_object(&job);
    return job;
}

void mcp_exchange_submit(struct mcp_exchange *exchange, struct buf *job,
                         const struct job_handlers *handlers)
{
    struct request *request = exchange->request;
    if (pending_jobs_have_reserve(request->services->pending_jobs)) {
        route_step_submit(request, job, handlers);
        return;
    }
    buf_free(job);
    request_fail(request, NULL, 429, "too_many_requests",
                 "the gateway has gateway.max_waiting jobs; try again shortly");
}

void mcp_exchange_answer(struct mcp_exchange *exchange, unsigned status, struct buf response)
{
    if (!exchange->request->status) {
        request_answer_json(exchange->request, status, response);
        return;
    }
    request_end_events(exchange->request, "message", buf_span(&response));
    buf_free(&response);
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
