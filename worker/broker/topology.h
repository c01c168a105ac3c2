/* Names and declares sandq's queues and exchanges. */
#pragma once

#include "broker/broker.h"

/* Each tenant's backlog goes to one of these. Workers that differ in this number would leave each
 * other's jobs unserved. */
enum { OVERFLOW_QUEUES = 8 };

enum destination {
    QUEUE_JOBS,
    QUEUE_BULK,
    QUEUE_RESULTS,
    QUEUE_DEAD,
    QUEUE_BLOBS,
    QUEUE_OVERFLOW, /* The first of them. */
    QUEUE_COUNT = QUEUE_OVERFLOW + OVERFLOW_QUEUES,
    EXCHANGE_CONTROL = QUEUE_COUNT,
    EXCHANGE_ALERTS,
    EXCHANGE_WORKERS, /* Reaches one worker, by its name. */
};

/* The broker dead-letters a job, with no reply, past this many returns to the queue. */
enum { BROKER_DELIVERY_LIMIT = 100 };

struct destination_name {
    char text[BROKER_NAME_SIZE];
};
struct destination_name topology_name(const struct config *config, enum destination destination);
struct destination_name topology_overflow_name(const struct config *config, size_t number);
bool topology_owns_queue(const struct config *config, const char *name);

/* Call it before consuming or publishing, since it may replace the channel. */
MUST_CHECK bool topology_declare(struct broker *broker, struct error *err);

/* A queue that lasts as long as the connection, bound to `exchange` unless that is NULL. */
MUST_CHECK bool topology_declare_private(struct broker *broker, const char *exchange,
                                         char name[BROKER_NAME_SIZE], struct error *err);

MUST_CHECK bool topology_bind(struct broker *broker, const char *queue, enum destination exchange,
                              const char *routing_key, struct error *err);

struct queue_depth {
    uint32_t messages, consumers; /* Messages that wait: not those that workers hold. */
};
/* ERR_NOT_FOUND if no worker has declared it. */
MUST_CHECK bool topology_read_depth(struct broker *broker, enum destination queue,
                                    struct queue_depth *depth, struct error *err);

/* The jobs that wait in all overflow queues. One that is missing counts as empty, and replaces the
 * channel. */
MUST_CHECK bool topology_count_overflow(struct broker *broker, uint32_t *jobs, struct error *err);

struct queue_depths {
    struct queue_depth of[QUEUE_OVERFLOW];
    uint32_t overflow; /* The part of the jobs' depth that is in the overflow queues. */
};
/* Through a connection of its own, which has that role. */
MUST_CHECK bool topology_read_depths(const struct config *config, const char *role,
                                     struct queue_depths *depths, struct error *err);
/* Such as "bulk", for a queue before QUEUE_OVERFLOW. */
const char *topology_short_name(enum destination queue);

/* Says that a queue is missing, and what to do. Returns false. */
bool topology_report_missing(const char *queue, struct error *err);
