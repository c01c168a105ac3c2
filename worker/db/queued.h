/* A job's state, for those who ask by its id. The audit knows a job only once a worker has it, so
 * the gateway adds a row to queued_jobs for each one that it queues. */
#pragma once

#include "common/buf.h"
#include "db/db_pool.h"
#include "job/job.h"

struct job_name {
    const char *tenant, *id;
};

enum job_state { JOB_UNKNOWN, JOB_QUEUED, JOB_RUNNING, JOB_FINISHED };

struct job_lookup {
    enum job_state state;
    bool cancel_requested;
    char session[MAX_ID_BYTES + 1]; /* Empty unless a worker has taken it as a step. */
    struct buf result;              /* If finished, and not erased. The caller frees it. */
};

/* `just_queued` says that the caller knows the job to be on its way, with or without a row.
 * ERR_CONFLICT if the queued job has lost its id to another. */
MUST_CHECK bool queued_look_up(struct db_pool *db, struct job_name name, bool just_queued,
                               struct job_lookup *lookup, struct error *err);

/* Records that the job was sent `age_ms` ago. `token` is random and not 0. ERR_CONFLICT if a job
 * with another fingerprint holds the id, or waits under it. */
MUST_CHECK bool queued_insert(struct db_pool *db, struct job_name name, const char *fingerprint,
                              int64_t age_ms, int64_t token, struct error *err);
/* For a job that was recorded, but did not reach the broker. Other senders' records stand. */
MUST_CHECK bool queued_withdraw(struct db_pool *db, struct job_name name, int64_t token,
                                struct error *err);

/* Deletes the rows of jobs that have finished, and very old ones. */
MUST_CHECK bool queued_prune(struct db_pool *db, struct error *err);
