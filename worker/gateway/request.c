#include "gateway/request.h"

#include <ctype.h>
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "gateway/routes.h"

#define MAX_UNSENT_EVENT_BYTES (4 * MIB)
#define EVENT_BLOCK_BYTES (4 * KIB)

struct request *request_create(struct gateway *gateway, struct MHD_Connection *connection,
                               struct peer *peer)
{
    struct request *request = must_alloc(sizeof *request);
    *request = (struct request){gateway, connection, peer, .began_us = clock_us()};
    peer->request = request;
    gateway->requests++;
    return request;
}

void request_free(struct request *request)
{
    request->gateway->requests--;
    request->gateway->buffered_bytes -= request->charged_bytes;
    request->peer->request = NULL;
    if (request->response)
        MHD_destroy_response(request->response);
    buf_free(&request->body);
    buf_free(&request->route_state);
    buf_free(&request->events);
    free(request);
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    const char *value = NULL;
    return MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name,
                                         strlen(name), &value, NULL) == MHD_YES
               ? value ?: ""
               : NULL;
}

void request_recount(struct request *request)
{
    request->gateway->buffered_bytes -= request->charged_bytes;
    request->charged_bytes =
        request->body.len + request->route_state.len + request->events.len + request->answer_bytes;
    request->gateway->buffered_bytes += request->charged_bytes;
}

void request_suspend(struct request *request)
{
    request->suspended = true;
    peer_allow(request->peer, 0);
    MHD_suspend_connection(request->connection);
}

static void resume(struct request *request)
{
    if (!request->suspended)
        return;
    request->suspended = false;
    peer_allow(request->peer, request->gateway->config->gateway.transfer_timeout_s);
    MHD_resume_connection(request->connection);
}

void request_drop(struct request *request)
{
    request->dropped = true;
    resume(request);
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    if (request->response)
        MHD_add_response_header(request->response, name, value);
}

void request_add_location(struct request *request, const char *id)
{
    AUTO_BUF struct buf path = {.max = KIB};
    buf_add_text(&path, "/v1/jobs/");
    for (const unsigned char *at = (const unsigned char *)id; *at; at++)
        buf_printf(&path, isalnum(*at) || strchr("-_.~", *at) ? "%c" : "%%%02X", *at);
    request_add_header(request, MHD_HTTP_HEADER_LOCATION, buf_text(&path));
}

static void set_response(struct request *request, unsigned status, const char *type,
                         struct MHD_Response *response)
{
    request->status = status;
    request->response = response;
    request->dropped |= !response;
    request_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    request_add_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    if (request->gateway->draining)
        request_add_header(request, MHD_HTTP_HEADER_CONNECTION, "close");
    resume(request);
}

void request_answer(struct request *request, unsigned status, const char *type, struct buf body)
{
    request->answer_bytes = body.len;
    request_recount(request);
    set_response(request, status, type,
                 MHD_create_response_from_buffer(body.len, body.data, MHD_RESPMEM_MUST_FREE));
}

static void end_padded_answer(struct request *request, struct buf body)
{
    buf_free(&request->events);
    request->events = body;
    request->events_sent = 0;
    request->stream_ended = true;
    request_recount(request);
    resume(request);
}

void request_answer_json(struct request *request, unsigned status, struct buf body)
{
    body.max = body.len + 1;
    buf_add_text(&body, "\n");
    if (request->padded) {
        end_padded_answer(request, body);
        return;
    }
    request_answer(request, status, "application/json", body);
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        request_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

void request_answer_error(struct request *request, unsigned status, struct buf body)
{
    if (request->route && request->route->answer_error)
        request->route->answer_error(request, status, body);
    else
        request_answer_json(request, status, body);
}

void request_fail(struct request *request, const char *id, unsigned status, const char *code,
                  const char *format, ...)
{
    char message[KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    struct buf body = {.max = 16 * KIB};
    json_open_object(&body, NULL);
    if (id)
        json_put_text(&body, "id", id);
    json_open_object(&body, "error");
    json_put_text(&body, "code", code);
    json_put_text(&body, "message", message);
    json_close_object(&body);
    json_close_object(&body);
    if (request->streaming) {
        request_end_events(request, "error", buf_span(&body));
        buf_free(&body);
        return;
    }
    request_answer_error(request, status, body);
}

void request_refuse(struct request *request, const struct error *err)
{
    bool large = err->code == ERR_TOO_LARGE;
    request_fail(request, NULL, large ? 413 : 400, large ? "too_large" : "invalid_request", "%s",
                 err->message);
}

static ssize_t read_events(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct request *request = context;
    size_t len = MIN(room, request->events.len - request->events_sent);
    if (request->dropped)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (len == 0 && request->stream_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (len == 0) {
        request_suspend(request);
        return 0;
    }
    memcpy(out, request->events.data + request->events_sent, len);
    request->events_sent += len;
    peer_allow(request->peer, request->gateway->config->gateway.transfer_timeout_s);
    if (request->events_sent >= request->events.len / 2) {
        buf_drop_front(&request->events, request->events_sent);
        request->events_sent = 0;
        request_recount(request);
    }
    return (ssize_t)len;
}

static void begin_in_pieces(struct request *request, const char *type)
{
    request->events.max =
        2 * (MAX_UNSENT_EVENT_BYTES + config_max_message(request->gateway->config));
    set_response(request, MHD_HTTP_OK, type,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, EVENT_BLOCK_BYTES, read_events,
                                                   request, NULL));
    /* Or nginx would hold the pieces back. */
    request_add_header(request, "X-Accel-Buffering", "no");
}

void request_pad(struct request *request)
{
    if (!request->padded)
        begin_in_pieces(request, "application/json");
    request->padded = true;
    if (request->events.len == 0)
        buf_add_text(&request->events, " ");
    resume(request);
}

void request_begin_events(struct request *request)
{
    request->streaming = true;
    begin_in_pieces(request, "text/event-stream");
    request_send_comment(request);
}

static void add_event(struct request *request, const char *name, struct span json)
{
    buf_printf(&request->events, "event: %s\ndata: ", name);
    json_add_compact(&request->events, json);
    buf_add_text(&request->events, "\n\n");
    request_recount(request);
    resume(request);
}

void request_send_event(struct request *request, const char *name, struct span json)
{
    if (request->events.len - request->events_sent + json.len <= MAX_UNSENT_EVENT_BYTES)
        add_event(request, name, json);
}

void request_send_comment(struct request *request)
{
    if (request->events.len == 0)
        buf_add_text(&request->events, ":\n\n");
    resume(request);
}

void request_end_events(struct request *request, const char *name, struct span json)
{
    request->stream_ended = true;
    add_event(request, name, json);
}
