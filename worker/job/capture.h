/* Keeps the head and the tail of one output stream, within a limit. */
#pragma once

#include "common/buf.h"

enum { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };

struct capture {
    struct buf head, tail;
    size_t limit;
    uint64_t total; /* All that the program wrote. May be raised for bytes dropped elsewhere. */
};

struct capture capture_create(size_t limit);
void capture_add(struct capture *capture, struct span bytes);
/* What a sender that drops output must keep of the end, for a capture with this limit. */
size_t capture_tail_bytes(size_t limit);

/* Adds at most `max` bytes, and no more than the limit: all of the stream, or its two ends with
 * a note between them. Returns whether it was cut. */
bool capture_render(const struct capture *capture, size_t max, struct buf *out);
void capture_free(struct capture *capture);
