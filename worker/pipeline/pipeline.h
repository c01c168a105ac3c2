/* The life of a job, from its bytes to its recorded result. docs/architecture.md describes it. */
#pragma once

#include "db/db_pool.h"
#include "pipeline/delivery.h"
#include "pipeline/services.h"
#include "pipeline/stats.h"

struct pipeline {
    struct services services;
    struct db_pool *db; /* NULL keeps no audit. */
    struct stats stats;
    _Atomic bool abandoning; /* Runs are being killed to end the worker, and get no result. */
};

/* Makes one attempt, and blocks while the job runs. Once it is answered, `reply` has the result,
 * which is recorded. For an outage, `err` says what is wrong. */
enum next_action pipeline_advance(struct pipeline *pipeline, struct delivery *delivery,
                                  struct error *err);
