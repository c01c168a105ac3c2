/* init's end of the attach stream: standard input and output. */
#pragma once

#include "guest/frame.h"

struct link {
    struct buf in, out;
    size_t taken;        /* How much of `in` has been handed out. */
    int64_t flush_by_ms; /* When `out` should go, if it holds anything. */
    bool closed;
};

struct link link_create(void);

/* Reads once, blocking if there is nothing. Earlier frames become invalid. */
void link_read(struct link *link);
/* Takes a frame that has been read already. */
bool link_take(struct link *link, struct frame *frame);
/* Flushes, then blocks for a frame. False once the stream has closed. */
bool link_await(struct link *link, struct frame *frame);

/* Gathers frames, since each write wakes two of the engine's processes and the worker. */
void link_send(struct link *link, enum frame_type type, struct span head, struct span rest);
/* As many frames as the bytes need. */
void link_send_chunks(struct link *link, enum frame_type type, struct span bytes);
void link_flush(struct link *link);
