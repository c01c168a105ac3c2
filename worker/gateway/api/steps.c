#include "gateway/api/steps.h"

#include "common/json_write.h"
#include "gateway/services.h"
#include "gateway/submit.h"

struct buf route_step_begin(const struct request *request, enum op op, const char *session)
{
    struct buf step = {.max = config_max_message(request->config)};
    json_open_object(&step, NULL);
    json_put_text(&step, "op", op_name(op));
    json_put_text(&step, "session", session);
    return step;
}

void route_step_submit(struct request *request, struct buf *step,
                       const struct job_handlers *handlers)
{
    json_close_object(step);
    if (step->overflowed)
        request_fail(request, NULL, 413, "too_large", "as a step it is over %zu MiB; send less",
                     step->max / MIB);
    else if (!pending_jobs_have_reserve(request->services->pending_jobs))
        request_fail(request, NULL, 429, "too_many_requests",
                     "this gateway has twice gateway.max_waiting jobs; try again shortly");
    else
        submit_job(request->services->pending_jobs, request, buf_span(step), true, handlers);
    buf_free(step);
}
