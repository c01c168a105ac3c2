/* Joins a job's streamed output with its result, so that each byte is shown once, and exactly.
 *
 * Streamed text has U+FFFD for bytes that are not text, so a stream is shown only up to the first
 * of those; the result has the rest. A job that starts again is silent while it repeats itself. */
#pragma once

#include "client/job_sender.h"
#include "job/result_view.h"

/* Set the first three, and the rest to zero. */
struct output_merger {
    void (*show)(void *context, int stream, struct span bytes);
    /* A new attempt wrote something else, and that stream is about to be shown from its start. */
    void (*restart)(void *context);
    void *context;

    struct output_merger_stream {
        struct buf shown;
        size_t position; /* How much of `shown` this attempt has written. */
        bool held;
        bool cut; /* After output_merger_finish: some of the middle was never shown. */
    } streams[STREAM_COUNT];
    int64_t next_seq;
};

/* An output_listener's function, whose context is the merger. */
void output_merger_add(void *context, const struct output_piece *piece);
/* Shows what is left. */
void output_merger_finish(struct output_merger *merger, const struct result_view *result);
void output_merger_free(struct output_merger *merger);
#define AUTO_OUTPUT_MERGER __attribute__((cleanup(output_merger_free)))
