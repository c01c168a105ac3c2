#include "guest/init/init.h"

bool errand_take(struct errand *errand, struct frame *frame, struct buf *fields, struct error *err)
{
    *errand = (struct errand){0};
    if (!frame_take_struct(frame, &errand->request, sizeof errand->request))
        return error_set(err, ERR_SYSTEM, "a malformed run frame");
    fields->max = FRAME_MAX_PAYLOAD;
    buf_add_span(fields, frame->payload);
    errand->fields = buf_span(fields);
    return true;
}

void errand_report(struct init *init, const struct errand *errand)
{
    link_send(&init->link, FRAME_EXIT, SPAN_OF_STRUCT(errand->report), (struct span){0});
    link_flush(&init->link);
}
