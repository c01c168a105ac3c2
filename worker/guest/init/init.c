#include "guest/init/init.h"

bool run_take(struct run *run, struct frame *frame, struct buf *fields, struct error *err)
{
    *run = (struct run){0};
    if (!frame_take_struct(frame, &run->request, sizeof run->request))
        return error_set(err, ERR_SYSTEM, "a malformed run frame");
    fields->max = FRAME_MAX_PAYLOAD;
    buf_add_span(fields, frame->payload);
    run->fields = buf_span(fields);
    return true;
}

void run_report(struct init *init, const struct run *run)
{
    link_send(&init->link, FRAME_EXIT, SPAN_OF_STRUCT(run->report), (struct span){0});
    link_flush(&init->link);
}
