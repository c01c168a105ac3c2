/* From a request's body to a job in the queue. */
#pragma once

#include "gateway/pending_jobs.h"

/* Checks the job, makes it the request's tenant's, gives it an id, and opens its ticket; or else
 * answers. With `wait` false the answer is 202. `on_result` may be NULL. */
void submit_job(struct request *request, struct span text, bool wait, result_handler on_result);

/* For routes whose body is not a job. `translate` adds the members of the job that the body, a
 * JSON object, stands for. */
typedef bool (*translator)(struct request *request, struct span body, struct buf *job,
                           struct error *err);
void submit_translated(struct request *request, translator translate, result_handler on_result);

/* The most that the request's tenant may ask for. */
struct limits ceilings_of(const struct request *request);
/* Adds `timeout_ms` to an open object, given a JSON number of seconds. */
MUST_CHECK bool put_timeout(struct buf *limits, struct span seconds, const struct request *request,
                            struct error *err);
