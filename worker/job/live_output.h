/* Turns a program's output into messages while it runs: whole characters, at a bounded rate. What
 * is sent of a stream is always a start of it, with nothing left out. */
#pragma once

#include "job/result.h"

enum { LIVE_INTERVAL_MS = 25, LIVE_TEXT_BYTES = 64 * 1024 };

/* `send` must not block, and returns false if it dropped the message. */
struct output_sink {
    bool (*send)(void *context, struct span message);
    void *context;
};

struct live_output {
    struct output_sink sink;
    const char *id;
    struct buf pending[STREAM_COUNT];
    size_t bytes_left[STREAM_COUNT];
    int first; /* The stream whose pending text is the older. */
    int64_t seq, due_ms;
    bool has_unsent; /* There is text for the next flush. */
};

/* Borrows the id. Sends at most `limit` bytes of each stream. */
struct live_output live_output_create(struct output_sink sink, const char *id, size_t limit);
void live_output_free(struct live_output *live);

void live_output_add(struct live_output *live, int stream, struct span bytes);
/* Sends what is pending if its time has come. Returns when to call again, or INT64_MAX. */
int64_t live_output_flush(struct live_output *live, int64_t now_ms);
/* Sends all that is pending. */
void live_output_finish(struct live_output *live);
