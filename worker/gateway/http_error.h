/* Answers that several routes share. */
#pragma once

#include "gateway/db_threads.h"
#include "gateway/pending_jobs.h"

/* Takes the result over. An `invalid` one is an HTTP error on every route; `handler` words any
 * other, or if it is NULL the result is the answer. */
void reply_result(struct request *request, struct buf result, result_handler handler);
/* Whether the result is not the job's fault, but one that sending the job again may well get past.
 */
bool result_is_passing_fault(struct span result);
/* For a job that is queued or running. */
void reply_state(struct request *request, unsigned status, const char *id,
                 const struct job_lookup *lookup);
void reply_db_failed(struct request *request, const struct db_request *db_request);
