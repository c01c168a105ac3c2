/* What a job writes to the audit: its claim, then its result. docs/delivery.md has the rules. */
#pragma once

#include "db/db_pool.h"
#include "job/result.h"

/* One delivery of a job to this worker. */
struct claim_request {
    const char *worker;
    int64_t delivery; /* Unique within the worker. */
    const struct job *job;
    struct span message;
    int64_t session_run; /* The run that opened the job's session, or 0. */
    int64_t replay_of;   /* The run that the job is known to repeat, or 0. */
    bool is_rejudged;    /* It repeats that run with other limits, or judges it in another way. */
};

enum claim_outcome {
    CLAIM_GRANTED,
    CLAIM_CANCELLED, /* Granted, but the job must not run. */
    CLAIM_STORED,
    CLAIM_BUSY,     /* A living worker is running it. */
    CLAIM_CONFLICT, /* The id belongs to another job. */
};

struct claim {
    enum claim_outcome outcome;
    int64_t run; /* If granted. */
};

/* On CLAIM_STORED, adds the result to `stored`, marked as a duplicate, unless it was erased. */
MUST_CHECK bool audit_claim(struct db_pool *db, const struct claim_request *request,
                            struct claim *claim, struct buf *stored, struct error *err);

/* Records the result of a claim. ERR_CONFLICT if another worker has taken the claim over.
 * `session_changes` is its session's count of changes as it ended, or 0 if that is not known. */
MUST_CHECK bool audit_finish(struct db_pool *db, int64_t run, uint64_t session_changes,
                             const struct job *job, const struct result *result,
                             struct span encoded, struct error *err);
/* Gives a claim up, with no result, so that the job can be tried again. */
MUST_CHECK bool audit_interrupt(struct db_pool *db, int64_t run, uint64_t session_changes,
                                struct error *err);
/* Notes that a step has yet to run, so that its worker's death does not cost its session. */
MUST_CHECK bool audit_suspend_step(struct db_pool *db, int64_t run, struct error *err);
/* Takes that back. ERR_CONFLICT if the claim or the session is no longer this worker's. */
MUST_CHECK bool audit_resume_step(struct db_pool *db, int64_t run, int64_t session_run,
                                  struct error *err);
/* Adds to the `cpu_ms` of a run that has ended. Its stored result stays as it was sent. */
MUST_CHECK bool audit_add_cpu(struct db_pool *db, int64_t run, uint64_t cpu_us, struct error *err);
/* Records a job that was answered without a claim. */
MUST_CHECK bool audit_refusal(struct db_pool *db, const struct claim_request *request,
                              const struct result *result, struct span encoded, struct error *err);

/* How many workers have died while running this job: under its id, or else under any. */
MUST_CHECK bool audit_count_deaths(struct db_pool *db, const struct job *job, bool by_id,
                                   int64_t *deaths, struct error *err);
/* How many answers to the job's id have left it free to be sent again. */
MUST_CHECK bool audit_count_refusals(struct db_pool *db, const struct job *job, int64_t *refusals,
                                     struct error *err);
/* Gives a step the user and agent of its session, which may have been lost or have expired. */
MUST_CHECK bool audit_inherit_context(struct db_pool *db, struct job *step, struct error *err);

/* Notes that the job must not run, or not go on, unless it has finished. `state` gets the status
 * of the row that holds the id, or "" if there is none. */
MUST_CHECK bool audit_cancel(struct db *db, const char *tenant, const char *id, char state[32],
                             struct error *err);

/* Whether the pool has a connection that may write to the audit. */
MUST_CHECK bool audit_probe(struct db_pool *db, struct error *err);
