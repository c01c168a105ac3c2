/* Cancels jobs, whether they are queued or running, and whether or not any worker runs.
 *
 * The tombstone in the database is what cancels: a claim checks it, and each worker looks for its
 * running jobs' once a second. The message on the control exchange only makes them look now. */
#pragma once

#include "broker/broker.h"
#include "job/cancel_request.h"

struct cancellation {
    struct cancel_request request;
    /* The rest is the outcome. */
    enum cancel_state {
        CANCEL_FAILED,      /* Nothing was recorded. */
        CANCEL_NOT_STARTED, /* It is queued, or unknown. It will not start. */
        CANCEL_RUNNING,     /* Its worker will stop it, unless it ends first. */
        CANCEL_FINISHED,    /* Its result stands, and `status` is that result's. */
    } state;
    char status[32];
};

/* Opens connections of its own, so any thread may call it. Fails only if the database does, and
 * then those before the failure have their outcome. A broker that is away gets a warning. */
MUST_CHECK bool cancel_jobs(const struct config *config, struct cancellation *cancellations,
                            size_t count, struct error *err);
/* The two halves of cancel_jobs: writing the tombstones, and telling the workers. */
MUST_CHECK bool cancel_record(const struct config *config, struct cancellation *cancellations,
                              size_t count, struct error *err);
void cancel_broadcast(const struct config *config, const struct cancellation *cancellations,
                      size_t count);

/* One announcement, on a connection of the caller's. */
MUST_CHECK bool cancel_publish(struct broker *broker, const struct config *config,
                               const struct cancel_request *request, struct error *err);
