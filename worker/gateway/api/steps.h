/* Helps the routes that stand for steps of a session. */
#pragma once

#include "gateway/pending_jobs.h"

/* An open object, to which the route adds the step's other members. */
struct buf route_step_begin(const struct request *request, enum op op, const char *session);
/* Closes and frees the step, and waits for its result; or else answers. A request that has been
 * admitted may pass gateway.max_waiting with it, or it would fail half-way. */
void route_step_submit(struct request *request, struct buf *step,
                       const struct job_handlers *handlers);
