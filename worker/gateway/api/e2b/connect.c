#include "gateway/api/e2b/connect.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "gateway/api/e2b/sandbox.h"

#define STREAM_TYPE "application/connect+json"

enum { HEADER_BYTES = 5, FLAG_LAST = 2 };

/* An HTTP status becomes the code of the first row that has it. */
static const struct {
    const char *code;
    unsigned status;
} codes[] = {
    {"invalid_argument", 400},  {"failed_precondition", 400}, {"unauthenticated", 401},
    {"permission_denied", 403}, {"not_found", 404},           {"aborted", 409},
    {"already_exists", 409},    {"resource_exhausted", 429},  {"unimplemented", 501},
    {"unavailable", 503},       {"deadline_exceeded", 504},
};

/* Reading. */

static bool has_type(const struct request *request, const char *type)
{
    return starts_with(request_header(request, "Content-Type") ?: "", type);
}

static bool check_message(struct span text, struct span *message, struct error *err)
{
    if (!json_check(text, message, err))
        return error_wrap(err, "the message is not JSON");
    if (json_type_of(*message) != JSON_OBJECT)
        return error_set(err, ERR_INVALID, "the message must be a JSON object");
    return true;
}

static size_t read_length(const char header[HEADER_BYTES])
{
    size_t len = 0;
    for (int i = 1; i < HEADER_BYTES; i++)
        len = len << 8 | (unsigned char)header[i];
    return len;
}

bool connect_has_frame(struct span frames)
{
    return frames.len >= HEADER_BYTES && frames.len - HEADER_BYTES >= read_length(frames.data);
}

bool connect_take_frame(struct span *frames, struct span *message, struct error *err)
{
    if (frames->len < HEADER_BYTES)
        return error_set(err, ERR_INVALID, "the body ends before a frame's five-byte header does");
    const char *header = span_take(frames, HEADER_BYTES).data;
    if (header[0])
        return error_set(err, ERR_INVALID, "a frame has flags; send it uncompressed, with none");
    size_t len = read_length(header);
    if (len > frames->len)
        return error_set(err, ERR_INVALID, "a frame announces %zu bytes, and has %zu", len,
                         frames->len);
    return check_message(span_take(frames, len), message, err);
}

static bool find_message(const struct request *request, struct span *message, struct error *err)
{
    struct span body = buf_span(&request->body);
    if (has_type(request, "application/json"))
        return check_message(body, message, err);
    if (!has_type(request, STREAM_TYPE))
        return error_set(err, ERR_INVALID,
                         "Content-Type must be application/json, or " STREAM_TYPE
                         " for a stream; binary protobuf is not supported");
    if (!connect_take_frame(&body, message, err))
        return false;
    return body.len == 0 || error_set(err, ERR_INVALID, "this call takes only one message");
}

bool connect_read_message(struct request *request, struct span *message)
{
    struct error err = {0};
    if (find_message(request, message, &err))
        return true;
    connect_fail(request, "invalid_argument", "%s", err.message);
    return false;
}

/* Answering. */

static void write_header(char header[HEADER_BYTES], char flags, size_t len)
{
    header[0] = flags;
    for (int i = HEADER_BYTES - 1; i > 0; i--, len >>= 8)
        header[i] = (char)(len & 0xFF);
}

static void send_frame(struct request *request, char flags, struct span message)
{
    char header[HEADER_BYTES];
    write_header(header, flags, message.len);
    request_send_bytes(request, (struct span){header, sizeof header});
    request_send_bytes(request, message);
}

void connect_begin_stream(struct request *request, const char *keep_alive)
{
    size_t len = strlen(keep_alive);
    char *frame = arena_alloc(&request->arena, HEADER_BYTES + len + 1);
    write_header(frame, 0, len);
    memcpy(frame + HEADER_BYTES, keep_alive, len + 1);
    request_begin_stream(request, STREAM_TYPE, (struct span){frame, HEADER_BYTES + len});
}

void connect_send(struct request *request, struct span message)
{
    send_frame(request, 0, message);
}

static void end_stream(struct request *request, struct span outcome)
{
    if (!request->is_streaming)
        connect_begin_stream(request, "{}");
    send_frame(request, FLAG_LAST, outcome);
    request_end_stream(request);
}

void connect_end_stream(struct request *request)
{
    end_stream(request, span_of("{}"));
}

void connect_answer(struct request *request, struct buf message)
{
    if (!has_type(request, STREAM_TYPE)) {
        request_answer_json(request, 200, message);
        return;
    }
    connect_begin_stream(request, "{}");
    connect_send(request, buf_span(&message));
    connect_end_stream(request);
    buf_free(&message);
}

void connect_answer_empty(struct request *request)
{
    struct buf message = {.max = 2};
    buf_add_text(&message, "{}");
    connect_answer(request, message);
}

/* Errors. */

static unsigned status_of_code(const char *code)
{
    for (size_t i = 0; i < ARRAY_LEN(codes); i++)
        if (strcmp(codes[i].code, code) == 0)
            return codes[i].status;
    return 500;
}

static const char *code_of_status(unsigned status)
{
    if (status == 502)
        return "unavailable";
    for (size_t i = 0; i < ARRAY_LEN(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return status < 500 ? "invalid_argument" : "internal";
}

void connect_fail(struct request *request, const char *code, const char *format, ...)
{
    char message[2 * KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    bool is_stream = request->is_streaming || has_type(request, STREAM_TYPE);
    struct buf json = {.max = 8 * sizeof message};
    json_open_object(&json, NULL);
    if (is_stream)
        json_open_object(&json, "error");
    json_put_text(&json, "code", code);
    json_put_text(&json, "message", message);
    json_close_object(&json);
    if (!is_stream) {
        request_answer_json(request, status_of_code(code), json);
        return;
    }
    json_close_object(&json);
    end_stream(request, buf_span(&json));
    buf_free(&json);
}

void connect_answer_error(struct request *request, const struct http_error *error)
{
    /* The SDK looks for these words. */
    if (e2b_error_is_of_dead_sandbox(error))
        connect_fail(request, "unavailable", "The sandbox was not found");
    else
        connect_fail(request, code_of_status(error->status), "%s", error->message);
}
