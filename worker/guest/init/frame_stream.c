#include "guest/init/frame_stream.h"

#include <unistd.h>

#include "common/clock.h"
#include "guest/tunnel.h"

enum { GATHER_MS = 10 };

struct frame_stream frame_stream_create(void)
{
    return (struct frame_stream){.in.max = 2 * FRAME_MAX_PAYLOAD, .out.max = 2 * FRAME_MAX_PAYLOAD};
}

void frame_stream_read(struct frame_stream *stream)
{
    buf_drop_front(&stream->in, stream->taken);
    stream->taken = 0;
    char *space = buf_reserve(&stream->in, FRAME_CHUNK);
    ssize_t got = space ? read(STDIN_FILENO, space, FRAME_CHUNK) : -1;
    if (got > 0)
        buf_commit(&stream->in, (size_t)got);
    else
        stream->closed = true;
}

static bool take_any(struct frame_stream *stream, struct frame *frame)
{
    struct span rest = {buf_text(&stream->in) + stream->taken, stream->in.len - stream->taken};
    enum frame_scan scan = frame_take(&rest, frame);
    stream->taken = stream->in.len - rest.len;
    if (scan == FRAME_MALFORMED)
        stream->closed = true;
    return scan == FRAME_WHOLE;
}

bool frame_stream_take(struct frame_stream *stream, struct frame *frame)
{
    while (take_any(stream, frame)) {
        if (frame->type == FRAME_SELECT_CALL) {
            if (!frame_take_struct(frame, &stream->call_in, sizeof stream->call_in))
                stream->closed = true;
        } else if (stream->call_in == MAIN_CALL || frame_is_for_tunnel(frame)) {
            return true;
        } else if (stream->side_calls.handle) {
            frame_stream_select(stream, stream->call_in);
            stream->side_calls.handle(stream->side_calls.context, stream->call_in, frame);
            frame_stream_select(stream, MAIN_CALL);
        }
    }
    return false;
}

void frame_stream_select(struct frame_stream *stream, uint32_t call)
{
    stream->call_out = call;
}

bool frame_stream_await(struct frame_stream *stream, struct frame *frame)
{
    frame_stream_flush(stream);
    while (!stream->closed) {
        if (frame_stream_take(stream, frame))
            return true;
        frame_stream_read(stream);
    }
    return false;
}

void frame_stream_send(struct frame_stream *stream, enum frame_type type, struct span head,
                       struct span rest)
{
    if (stream->out.len == 0)
        stream->flush_by_ms = clock_ms() + GATHER_MS;
    if (stream->call_out != stream->announced_call)
        frame_add(&stream->out, FRAME_SELECT_CALL, SPAN_OF_STRUCT(stream->call_out),
                  (struct span){0});
    stream->announced_call = stream->call_out;
    frame_add(&stream->out, type, head, rest);
    if (stream->out.len >= FRAME_CHUNK)
        frame_stream_flush(stream);
}

void frame_stream_send_chunks(struct frame_stream *stream, enum frame_type type, struct span bytes)
{
    for (size_t at = 0; at < bytes.len; at += FRAME_CHUNK)
        frame_stream_send(stream, type, (struct span){0},
                          (struct span){bytes.data + at, MIN(FRAME_CHUNK, bytes.len - at)});
}

void frame_stream_flush(struct frame_stream *stream)
{
    if (!fd_write_all(STDOUT_FILENO, buf_span(&stream->out)))
        stream->closed = true;
    buf_truncate(&stream->out, 0);
}
