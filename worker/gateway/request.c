#include "gateway/request.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "gateway/cors.h"

#define MAX_UNSENT_EVENT_BYTES (4 * MIB)
#define STREAM_BLOCK_BYTES (4 * KIB)
#define PIECE_BLOCK_BYTES (32 * KIB)

enum { KEEP_ALIVE_EVERY_MS = 15000, PAD_EVERY_MS = 3000 };

struct request *request_create(const struct config *config, struct gateway_state *state,
                               struct MHD_Connection *mhd_connection, struct connection *connection)
{
    struct request *request = must_alloc(sizeof *request);
    *request = (struct request){
        .config = config,
        .state = state,
        .mhd_connection = mhd_connection,
        .connection = connection,
        .began_us = clock_us(),
    };
    connection->request = request;
    state->requests++;
    return request;
}

void request_free(struct request *request)
{
    request->state->requests--;
    request->state->buffered_bytes -= request->counted_bytes;
    request->connection->request = NULL;
    if (request->response)
        MHD_destroy_response(request->response);
    buf_free(&request->body);
    if (request->route_context && request->free_route_context)
        request->free_route_context(request->route_context);
    buf_free(&request->route_state);
    buf_free(&request->stream);
    arena_free(&request->arena);
    free(request);
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->mhd_connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result look_for_prefix(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    (void)kind;
    (void)value;
    const char **prefix = (const char **)context;
    if (strncasecmp(name, *prefix, strlen(*prefix)) == 0)
        *prefix = NULL;
    return *prefix ? MHD_YES : MHD_NO;
}

bool request_has_header_starting(const struct request *request, const char *prefix)
{
    MHD_get_connection_values(request->mhd_connection, MHD_HEADER_KIND, look_for_prefix,
                              (void *)&prefix);
    return !prefix;
}

const char *request_query(const struct request *request, const char *name)
{
    const char *value = NULL;
    if (MHD_lookup_connection_value_n(request->mhd_connection, MHD_GET_ARGUMENT_KIND, name,
                                      strlen(name), &value, NULL) != MHD_YES)
        return NULL;
    return value ?: "";
}

bool request_is_chunked(const struct request *request)
{
    return request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL;
}

size_t request_declared_length(const struct request *request)
{
    const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (!length || request_is_chunked(request))
        return 0;
    return strtoull(length, NULL, 10);
}

struct limits request_ceilings(const struct request *request)
{
    return access_ceilings(request->config, access_find_tenant(request->config, request->tenant));
}

void request_recount(struct request *request)
{
    request->state->buffered_bytes -= request->counted_bytes;
    request->counted_bytes = request->body.len + request->route_state.len + request->route_bytes +
                             request->stream.len + request->answer_bytes;
    request->state->buffered_bytes += request->counted_bytes;
}

void request_suspend(struct request *request)
{
    request->suspended = true;
    connection_set_timeout(request->connection, 0);
    MHD_suspend_connection(request->mhd_connection);
}

void request_resume(struct request *request)
{
    if (!request->suspended)
        return;
    request->suspended = false;
    connection_set_timeout(request->connection, request->config->gateway.transfer_timeout_s);
    MHD_resume_connection(request->mhd_connection);
}

void request_drop(struct request *request)
{
    request->dropped = true;
    request_resume(request);
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    if (request->response)
        MHD_add_response_header(request->response, name, value);
}

static void add_cors_headers(struct request *request)
{
    const char *origin = request_header(request, MHD_HTTP_HEADER_ORIGIN);
    if (!origin || cors_trust(&request->config->gateway, origin) == ORIGIN_UNKNOWN)
        return;
    request_add_header(request, "Access-Control-Allow-Origin", origin);
    request_add_header(request, "Access-Control-Expose-Headers", "Location, Retry-After");
    request_add_header(request, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ORIGIN);
}

static void set_response(struct request *request, unsigned status, const char *type,
                         struct MHD_Response *response)
{
    request->status = status;
    request->response = response;
    if (!response)
        request->dropped = true;
    request_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    request_add_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    add_cors_headers(request);
    if (request->state->draining)
        request_add_header(request, MHD_HTTP_HEADER_CONNECTION, "close");
    request_resume(request);
}

void request_answer(struct request *request, unsigned status, const char *type, struct buf body)
{
    request->answer_bytes = body.len;
    request_recount(request);
    set_response(request, status, type,
                 MHD_create_response_from_buffer(body.len, body.data, MHD_RESPMEM_MUST_FREE));
}

void request_send_piece(struct request *request, struct buf piece, bool is_last)
{
    buf_free(&request->stream);
    request->stream = piece;
    request->stream_sent = 0;
    request->stream_ended = is_last;
    if (!request->ask_for_piece)
        request_recount(request);
    request_resume(request);
}

void request_answer_json(struct request *request, unsigned status, struct buf body)
{
    body.max = body.len + 1;
    buf_add_text(&body, "\n");
    if (request->padded) {
        request_send_piece(request, body, true);
        return;
    }
    request_answer(request, status, "application/json", body);
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        request_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

void request_answer_error(struct request *request, struct http_error error)
{
    if (request->answer_error)
        request->answer_error(request, &error);
    else
        request->protocol->answer_error(request, &error);
}

void request_fail(struct request *request, const char *job_id, unsigned status, const char *code,
                  const char *format, ...)
{
    char message[KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    struct http_error error = {
        .status = status,
        .code = code,
        .message = message,
        .job_id = job_id,
    };
    request_answer_error(request, error);
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t capacity)
{
    (void)position;
    struct request *request = context;
    if (request->on_sent && request->stream_sent == request->stream.len && !request->dropped) {
        void (*on_sent)(struct request * request) = request->on_sent;
        request->on_sent = NULL;
        on_sent(request);
    }
    size_t len = MIN(capacity, request->stream.len - request->stream_sent);
    if (request->dropped)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (len == 0 && request->stream_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (len == 0) {
        if (request->ask_for_piece)
            request->ask_for_piece(request);
        if (request->dropped)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        request_suspend(request);
        return 0;
    }
    memcpy(out, request->stream.data + request->stream_sent, len);
    request->stream_sent += len;
    if (request->ask_for_piece)
        return (ssize_t)len;
    connection_set_timeout(request->connection, request->config->gateway.transfer_timeout_s);
    if (request->stream_sent >= request->stream.len / 2) {
        buf_drop_front(&request->stream, request->stream_sent);
        request->stream_sent = 0;
        request_recount(request);
    }
    return (ssize_t)len;
}

static void begin_stream(struct request *request, const char *type)
{
    request->stream.max = 2 * (MAX_UNSENT_EVENT_BYTES + config_max_message(request->config));
    set_response(request, MHD_HTTP_OK, type,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES,
                                                   read_stream, request, NULL));
    /* Or nginx would hold the pieces back. */
    request_add_header(request, "X-Accel-Buffering", "no");
}

void request_answer_in_pieces(struct request *request, const char *type, uint64_t size,
                              void (*ask_for_piece)(struct request *request))
{
    request->ask_for_piece = ask_for_piece;
    if (request->padded)
        request_resume(request);
    else
        set_response(
            request, MHD_HTTP_OK, type,
            MHD_create_response_from_callback(size, PIECE_BLOCK_BYTES, read_stream, request, NULL));
}

static void pad(struct request *request)
{
    if (!request->padded)
        begin_stream(request, "application/json");
    request->padded = true;
    if (request->stream.len == 0)
        buf_add_text(&request->stream, " ");
    request_resume(request);
}

static void begin_planned_stream(struct request *request)
{
    if (!request->status)
        begin_stream(request, request->stream_type);
}

static void send_keep_alive(struct request *request, int64_t now_ms)
{
    begin_planned_stream(request);
    if (request->stream.len == 0)
        buf_add_span(&request->stream, request->keep_alive);
    request->kept_alive_ms = now_ms;
    request_resume(request);
}

bool request_is_due_for_padding(const struct request *request, int64_t now_ms)
{
    return request->pad_at_ms && now_ms >= request->pad_at_ms;
}

void request_keep_alive(struct request *request, int64_t now_ms)
{
    if (request->is_streaming && now_ms - request->kept_alive_ms >= KEEP_ALIVE_EVERY_MS) {
        send_keep_alive(request, now_ms);
        if (request->on_keep_alive)
            request->on_keep_alive(request);
    } else if (request_is_due_for_padding(request, now_ms)) {
        pad(request);
        request->pad_at_ms = now_ms + PAD_EVERY_MS;
    }
}

void request_plan_stream(struct request *request, const char *type, struct span keep_alive)
{
    request->is_streaming = true;
    request->stream_type = type;
    request->keep_alive = keep_alive;
    request->kept_alive_ms = clock_ms();
}

void request_begin_stream(struct request *request, const char *type, struct span keep_alive)
{
    request_plan_stream(request, type, keep_alive);
    begin_planned_stream(request);
}

void request_send_bytes(struct request *request, struct span bytes)
{
    begin_planned_stream(request);
    buf_add_span(&request->stream, bytes);
    request->dropped |= request->stream.overflowed;
    request_recount(request);
    request_resume(request);
}

void request_await_sent(struct request *request, void (*on_sent)(struct request *request))
{
    request->on_sent = on_sent;
    request_resume(request);
}

void request_end_stream(struct request *request)
{
    request->stream_ended = true;
    request_resume(request);
}

void request_begin_events(struct request *request)
{
    request_begin_stream(request, "text/event-stream", span_of(":\n\n"));
    send_keep_alive(request, clock_ms());
}

static void add_event(struct request *request, const char *name, struct span json)
{
    buf_printf(&request->stream, "event: %s\ndata: ", name);
    json_add_compact(&request->stream, json);
    buf_add_text(&request->stream, "\n\n");
    request_recount(request);
    request_resume(request);
}

void request_send_event(struct request *request, const char *name, struct span json)
{
    if (request->stream.len - request->stream_sent + json.len <= MAX_UNSENT_EVENT_BYTES)
        add_event(request, name, json);
}

void request_end_events(struct request *request, const char *name, struct span json)
{
    request->stream_ended = true;
    add_event(request, name, json);
}
