/* Builds an execution from the frames of one run. It trusts nothing in them: whatever they say,
 * memory stays within the limits that it was given. */
#pragma once

#include "guest/frame.h"
#include "job/expected_output.h"
#include "job/live_output.h"
#include "job/result.h"
#include "job/secret_mask.h"

/* Start with the first three members set, and the next two if need be. */
struct frame_reader {
    struct execution *execution;
    struct expected_output *expected_output; /* Sees all of stdout. May be NULL. */
    uint64_t file_bytes;                     /* As in the run's request. */
    struct live_output *live;
    struct masker maskers[STREAM_COUNT];

    uint64_t output_bytes;
    size_t file_count;
    struct output_file *last_file;
    char *write_at; /* Where the next data frame goes. */
    uint64_t missing_bytes;
    bool ended;
    uint64_t flags; /* enum run_flag, once it has ended. */
};

void frame_reader_free(struct frame_reader *reader);
MUST_CHECK bool frame_reader_add(struct frame_reader *reader, struct frame *frame,
                                 struct error *err);
