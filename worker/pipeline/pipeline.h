/* The life of a job, from its bytes to its recorded result. docs/architecture.md describes it. */
#pragma once

#include "db/db_pool.h"
#include "pipeline/services.h"
#include "pipeline/stats.h"
#include "policy/findings.h"

struct pipeline {
    struct services services;
    struct db_pool *db; /* NULL keeps no audit. */
    struct stats stats;
    _Atomic bool abandoning; /* Runs are being killed to end the worker, and get no result. */
};

/* The audited run that a job is known to repeat. All zero if there is none. */
struct original_run {
    int64_t run;
    int64_t session_run;                                   /* The one that opened its session. */
    const char *image_id, *image_name, *image_fingerprint; /* Each may be NULL. */
};

/* One delivery of one job, which may pass through the pipeline several times. */
struct delivery {
    /* Set by the caller, and borrowed. */
    struct span message;
    uint64_t message_size; /* More than `message` holds if it was too large to keep. */
    const char *message_id;
    const char *sender, *vouched_tenant; /* As in struct origin. */
    struct output_sink sink;             /* For live output, if it can go anywhere. */
    bool replies_to_own_queue, bulk;
    uint32_t redeliveries;
    int64_t serial; /* Unique within the worker. */
    int64_t deadline_ms;
    int cancel_fd; /* The job is cancelled when this becomes readable. May be -1. */

    /* Kept by the pipeline. */
    struct job job;
    bool decoded;
    struct error fault; /* Why the job is invalid, if it is. */
    struct original_run original;
    uint32_t sandboxes_lost;
    /* The run that opened the session that a step found first, here or on the worker that passed
     * it on. 0 until then. For a session.open that is passed on: 1, plus the refusals that its id
     * had by then. */
    int64_t session_run;
    int64_t kept_run; /* A claim that it holds while it waits for packages. */
    struct package_set packages;
    struct buf optional_names; /* Of its optional imports, for deps/missing_import.h. */
    struct error index_outage; /* Set if that is why it runs without them. */
    int64_t asked_for_packages_ms;
    bool waited_for_packages, inspected, state_lost;
    struct findings findings;
    struct buf dependencies; /* The result's field. */

    /* What the pipeline leaves for the caller. */
    char peer[WORKER_NAME_SIZE];
    struct buf reply;
    struct buf alert; /* JSON, or empty. */
    char alert_key[MAX_ID_BYTES + 32];
};

enum next_action {
    NEXT_REPLY,
    NEXT_DEAD_LETTER, /* Answered, and the job belongs in the dead queue. */
    NEXT_RETRY,       /* Come back at once. */
    NEXT_WAIT,        /* Come back soon: for a duplicate, an image, packages or its session. */
    NEXT_FORWARD,     /* It is for the worker `peer`. Come back soon, in case that one dies. */
    NEXT_AWAIT_ENGINE,
    NEXT_AWAIT_DATABASE,
};

/* Blocks while the job runs. Once it is answered, `reply` has the result, which is recorded. For
 * an outage, `err` says what is wrong. */
enum next_action pipeline_advance(struct pipeline *pipeline, struct delivery *delivery,
                                  struct error *err);
/* If not, each delivery of the job gets a new one. */
bool delivery_has_senders_id(const struct delivery *delivery);
void delivery_free(struct delivery *delivery);
