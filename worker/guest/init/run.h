/* A run is one FRAME_RUN from the worker, and the report with which init answers it. */
#pragma once

#include "guest/init/frame_stream.h"

struct run {
    struct run_request request;
    struct span fields;
    struct run_report report;
    int kernel_place; /* Of a turn's kernel, in their table. */
};

/* Copies the frame's fields into `fields`, since more frames are read during the run. */
MUST_CHECK bool run_from_frame(struct run *run, struct frame *frame, struct buf *fields,
                               struct error *err);
/* Ends the run: sends its report, and flushes all that was sent for it. */
void run_send_report(const struct run *run, struct frame_stream *worker);
