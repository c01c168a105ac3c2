/* The gateway's Prometheus metrics. */
#pragma once

#include "gateway/request.h"

struct gateway_metrics;

struct gateway_gauges {
    size_t pending_jobs, connections, buffered_bytes;
    bool has_broker;
};

/* Counts by the routes of `protocols`, which ends with NULL. */
struct gateway_metrics *gateway_metrics_create(const struct protocol *const *protocols);
void gateway_metrics_free(struct gateway_metrics *metrics);

/* Counts and logs a request that has ended. */
void gateway_metrics_count(struct gateway_metrics *metrics, const struct request *request);
void gateway_metrics_write(const struct gateway_metrics *metrics, struct gateway_gauges gauges,
                           struct buf *out);
