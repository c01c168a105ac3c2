/* The life of a job, from its bytes to its recorded result. docs/architecture.md describes it. */
#pragma once

#include "audit/db_pool.h"
#include "pipeline/runner.h"
#include "pipeline/stats.h"

struct pipeline {
    struct runner runner;
    struct db_pool *db; /* NULL keeps no audit. */
    struct stats stats;
    _Atomic bool abandoning; /* Runs are being killed to end the worker, and get no result. */
};

/* One delivery of one job, which may pass through the pipeline several times. */
struct ticket {
    /* Set by the caller, and borrowed. */
    struct span message;
    uint64_t message_size; /* More than `message` holds if it was too large to keep. */
    const char *message_id;
    bool replies_to_own_queue;
    uint32_t redeliveries;
    int64_t serial; /* Unique within the worker. */
    int64_t deadline_ms;
    int cancel_fd; /* The job is cancelled when this becomes readable. May be -1. */

    /* Kept by the pipeline. */
    struct job job;
    bool decoded;
    struct error fault; /* Why the job is invalid, if it is. */
    uint32_t sandboxes_lost;
    struct buf reply;
};

enum verdict {
    VERDICT_ANSWERED,
    VERDICT_GIVEN_UP, /* Answered, and the job belongs in the dead queue. */
    VERDICT_RETRY,    /* Come back at once. */
    VERDICT_WAIT,     /* Come back soon: a duplicate is running, or an image is on its way. */
    VERDICT_NO_ENGINE,
    VERDICT_NO_DATABASE,
};

/* Blocks while the job runs. Once it is answered, `reply` has the result, which is recorded. For
 * an outage, `err` says what is wrong. */
enum verdict pipeline_advance(struct pipeline *pipeline, struct ticket *ticket, struct error *err);
void ticket_free(struct ticket *ticket);
