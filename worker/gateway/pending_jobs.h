/* A ticket follows one job from its request to its answer. If the client leaves, a job whose id
 * it never knew is cancelled. For any other the ticket stays for as long as it takes to make the
 * job safe: stored by the broker, and known to the database. */
#pragma once

#include "gateway/request.h"
#include "job/job.h"

/* Answers the request, given its job's result, which it takes over. */
typedef void (*result_handler)(struct request *request, struct buf result);

struct pending_job_request {
    const struct job *job; /* Borrowed for the call. */
    struct buf message;    /* Taken over. */
    enum { AWAIT_RESULT, AWAIT_EVENTS, AWAIT_QUEUEING } mode;
    bool has_clients_id;   /* The client chose its id, which another job may have too. */
    bool ends_with_client; /* It is cancelled if the client leaves. */
    result_handler on_result;
};

struct pending_jobs *pending_jobs_create(struct gateway *gateway);
/* Drops the requests that still wait. Accepts NULL. */
void pending_jobs_free(struct pending_jobs *pending_jobs);

size_t pending_jobs_count(const struct pending_jobs *pending_jobs);
/* Whether this gateway has sent that job, and has not seen its result. */
bool pending_jobs_hold(const struct pending_jobs *pending_jobs, const char *tenant, const char *id);

/* There must be fewer than gateway.max_waiting. */
void pending_job_open(struct request *request, const struct pending_job_request *order);
/* The client has left. Does nothing to a request that has no ticket. */
void pending_job_abandon(struct request *request);

void pending_jobs_read_events(struct pending_jobs *pending_jobs);
/* Applies the time limits. Call it a few times a second. */
void pending_jobs_review(struct pending_jobs *pending_jobs);
/* Tells each waiting client that the gateway is stopping. */
void pending_jobs_dismiss_all(struct pending_jobs *pending_jobs);
