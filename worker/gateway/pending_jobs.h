/* Follows each job from its request to its answer. If the client leaves, a job whose id it never
 * knew is cancelled. Any other stays pending for as long as it takes to make it safe: stored by the
 * broker, and known to the database. */
#pragma once

#include "gateway/broker_thread.h"
#include "gateway/canceller.h"
#include "gateway/db_threads.h"
#include "gateway/request.h"
#include "job/input_message.h"
#include "job/job.h"

/* How a route answers as its job goes on. Failures go to the protocol's answer_error, and so does
 * an `invalid` result, unless a stream has begun or the route takes those. */
struct job_handlers {
    /* Answers, or ends the events. It may take over `json`, into which `result` points. */
    void (*on_result)(struct request *request, const struct result_view *result, struct buf *json);
    /* Only for a request that does not wait for the result: the broker has the job. Answers. */
    void (*on_queued)(struct request *request, const char *job_id);
    /* Only for a route that lets a job ask for `stream`. The first begins a stream. */
    void (*on_stream_start)(struct request *request, const char *job_id);
    /* For those, and for a live job, whose events come here too. None of a live job's is missing.
     */
    void (*on_output)(struct request *request, struct span json);
    /* The job is a step of a session that only this request knows. However the step ends, the
     * session is then closed, unless on_result submits the next step. After the open, on_result is
     * given `invalid` results too. */
    bool owns_session;
    bool takes_invalid;
    /* Its client cannot fetch the result later, so even a streamed job is cancelled if it leaves.
     */
    bool ends_with_client;
};

struct pending_job_options {
    enum { AWAIT_RESULT, AWAIT_EVENTS, AWAIT_QUEUEING, AWAIT_LIVE } mode;
    bool has_clients_id;   /* The client chose its id, which another job may have too. */
    bool ends_with_client; /* It is cancelled if the client leaves. */
    bool needs_row;        /* It is not sent unless its queued row has been written. */
    bool is_session_step;
    const struct job_handlers *handlers;
};

/* Borrows all of these. */
struct pending_jobs *pending_jobs_create(const struct config *config, struct gateway_state *state,
                                         struct broker_thread *broker_thread,
                                         struct db_threads *db_threads,
                                         struct canceller *canceller);
/* Forgets every job, and drops the requests that still wait. Accepts NULL. */
void pending_jobs_drop_all(struct pending_jobs *jobs);
/* Only after pending_jobs_drop_all, and after db_threads_stop, which calls back. Accepts NULL. */
void pending_jobs_free(struct pending_jobs *jobs);

/* Accepts NULL. */
size_t pending_jobs_count(const struct pending_jobs *jobs);
/* Whether there is room for the next step of a request that was admitted earlier. */
bool pending_jobs_have_reserve(const struct pending_jobs *jobs);
/* Whether this gateway has sent that job, and has not seen its result. */
bool pending_jobs_contain(const struct pending_jobs *jobs, const char *tenant, const char *id);

/* Takes over `message`, of which `decoded` is the decoded form. There must be fewer pending jobs
 * than gateway.max_waiting, or else a reserve. */
void pending_jobs_add(struct pending_jobs *jobs, struct request *request, const struct job *decoded,
                      struct buf message, struct pending_job_options options);
/* For a request whose pending job is live. Holds a copy until the program runs. Input that passes
 * a bound fails the request, and cancels the job. */
void pending_job_feed(struct request *request, struct input_piece piece);
/* Neither waits. `tenant` must last as long as the settings. Without a reserve, the session is left
 * to expire. The job may be any gateway's, and need not have been sent yet. */
void pending_jobs_close_session(struct pending_jobs *jobs, const char *tenant, const char *session);
void pending_jobs_cancel(struct pending_jobs *jobs, const char *tenant, const char *id);
/* For a step that nobody waits for: an open object, and then its sending, which takes it over.
 * Without a reserve it is not sent. */
struct buf pending_jobs_begin_step(const char *tenant, const char *op, const char *session);
void pending_jobs_send_step(struct pending_jobs *jobs, struct buf step);
/* The client has left. Does nothing to a request that has no pending job. */
void pending_job_abandon(struct request *request);

/* Call it when the broker thread has events. */
void pending_jobs_handle_events(struct pending_jobs *jobs);
/* Applies the time limits. Call it a few times a second. */
void pending_jobs_tick(struct pending_jobs *jobs);
/* Tells each waiting client that the gateway is stopping. */
void pending_jobs_answer_stopping(struct pending_jobs *jobs);
