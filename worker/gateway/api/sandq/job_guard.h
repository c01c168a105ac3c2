/* Keeps the routes of /v1 away from other protocols' sandboxes, whose names the audit shows. */
#pragma once

#include "gateway/request.h"

/* Fails the request for what it has in that field. */
void job_guard_refuse(struct request *request, const char *field);

/* Calls `submit` with the request's body, now or after a look-up; or else fails the request. */
void job_guard_check(struct request *request,
                     void (*submit)(struct request *request, struct span job));
