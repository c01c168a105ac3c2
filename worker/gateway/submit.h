/* Takes a job from its JSON text to the queue. */
#pragma once

#include "gateway/pending_jobs.h"

/* Checks the job, makes it the request's tenant's, gives it an id, and adds it to the pending jobs;
 * or else answers the request. With `wait` false, the handlers' on_queued answers. */
void submit_job(struct pending_jobs *jobs, struct request *request, struct span text, bool wait,
                const struct job_handlers *handlers);
