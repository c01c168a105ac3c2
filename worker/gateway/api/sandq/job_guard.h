/* Keeps the jobs of /v1/jobs away from other protocols' sandboxes, whose names the audit shows. */
#pragma once

#include "gateway/request.h"

/* Calls `submit` with the request's body, now or after a look-up; or else fails the request. */
void job_guard_check(struct request *request,
                     void (*submit)(struct request *request, struct span job));
