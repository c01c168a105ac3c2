/* Reads and writes frames on init's end of the attach stream: its standard input and output. */
#pragma once

#include "guest/frame.h"

/* It must not block, or read from the stream. What it sends goes to that call. */
struct side_call_handler {
    void (*handle)(void *context, uint32_t call, struct frame *frame);
    void *context;
};

struct frame_stream {
    struct buf in, out;
    size_t taken;        /* How much of `in` has been handed out. */
    int64_t flush_by_ms; /* When `out` should go, if it holds anything. */
    bool closed;
    uint32_t call_in, call_out;
    uint32_t announced_call; /* As the worker last heard. */
    struct side_call_handler side_calls;
};

struct frame_stream frame_stream_create(void);

/* Reads once, blocking if there is nothing. Earlier frames become invalid. */
void frame_stream_read(struct frame_stream *stream);
/* Takes a frame that has been read already. Those of side calls go to their handler on the way. */
bool frame_stream_take(struct frame_stream *stream, struct frame *frame);
/* Flushes, then blocks for a frame. False once the stream has closed. */
bool frame_stream_await(struct frame_stream *stream, struct frame *frame);

/* What is sent from now on belongs to that call. Go back to MAIN_CALL afterwards. */
void frame_stream_select(struct frame_stream *stream, uint32_t call);
/* Gathers frames, since each write wakes two of the engine's processes and the worker. */
void frame_stream_send(struct frame_stream *stream, enum frame_type type, struct span head,
                       struct span rest);
/* As many frames as the bytes need. */
void frame_stream_send_chunks(struct frame_stream *stream, enum frame_type type, struct span bytes);
void frame_stream_flush(struct frame_stream *stream);
