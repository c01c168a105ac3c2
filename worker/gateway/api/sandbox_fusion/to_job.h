/* Translates the body of /run_code into a job. */
#pragma once

#include "gateway/request.h"

/* A job_translator. It also plans the request's padding, and sets its route_state to
 * {"compiled", "fetch": [{"name", "path", "given"}]}. That has each file to fetch as the client
 * spelt it, as a result would, and its content if the client sent it, since a result holds only
 * the files that changed. */
MUST_CHECK bool fusion_to_job(struct request *request, struct span body, struct buf *job,
                              struct error *err);
