#include "guest/init/run.h"

bool run_from_frame(struct run *run, struct frame *frame, struct buf *fields, struct error *err)
{
    *run = (struct run){0};
    if (!frame_take_struct(frame, &run->request, sizeof run->request))
        return error_set(err, ERR_SYSTEM, "a malformed run frame");
    fields->max = FRAME_MAX_PAYLOAD;
    buf_add_span(fields, frame->payload);
    run->fields = buf_span(fields);
    return true;
}

void run_send_report(const struct run *run, struct frame_stream *worker)
{
    frame_stream_send(worker, FRAME_EXIT, SPAN_OF_STRUCT(run->report), (struct span){0});
    frame_stream_flush(worker);
}
