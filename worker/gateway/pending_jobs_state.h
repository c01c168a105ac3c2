/* What pending_jobs.c shares with the files that act on the broker's events and on time limits. */
#pragma once

#include "client/input_feeder.h"
#include "gateway/pending_jobs.h"
#include "gateway/queued_row.h"

struct pending_job {
    struct pending_jobs *owner;
    uint64_t tag;
    struct request *request; /* NULL once it is answered, or its client has left. */
    struct pending_job_options options;
    const char *tenant;
    char id[MAX_ID_BYTES + 1];
    char *owned_session; /* To be closed when this job is. May be NULL. */
    bool opens_session;
    struct buf message; /* Empty once it is sent, unless it may have to be sent again. */
    size_t counted_bytes;
    struct queued_row queued_row;
    struct input_feeder feeder; /* Of a live job. */
    bool sent, accepted, was_ever_accepted;
    unsigned resends;     /* After transient faults. */
    int64_t resend_at_ms; /* 0 unless it pauses before it is sent again. */
    int64_t added_ms;
    int64_t unconfirmed_ms; /* Since when the broker has not been known to have it. */
};

struct pending_jobs {
    const struct config *config;
    struct gateway_state *state;
    struct broker_thread *broker_thread;
    struct db_threads *db_threads;
    struct canceller *canceller;
    uint64_t last_tag;
    size_t count, size;
    /* A job's index is its tag modulo the size, so that a stale event finds another tag or none. */
    struct pending_job *table[];
};

struct pending_job *pending_jobs_find(const struct pending_jobs *jobs, uint64_t tag);
void pending_jobs_for_each(struct pending_jobs *jobs, void (*visit)(struct pending_job *job));
/* The job must still have its request. Returns that, for the caller to answer. */
struct request *pending_job_detach(struct pending_job *job);
void pending_job_send(struct pending_job *job);
void pending_job_write_row(struct pending_job *job);
void pending_job_close(struct pending_job *job);
void pending_job_close_if_settled(struct pending_job *job);
void pending_job_cancel_and_close(struct pending_job *job);
void pending_job_fail_and_cancel(struct pending_job *job, unsigned status, const char *code,
                                 const char *cause);
void pending_job_fail_for_lost_broker(struct pending_job *job);
/* Answers the request with an error, though the job may go on. */
void pending_job_end_wait(struct pending_job *job, unsigned status, const char *code,
                          const char *cause);
void pending_job_answer_stopping(struct pending_job *job);
void pending_job_disown_session(struct pending_job *job);
