/* The gateway's metrics. */
#pragma once

#include "gateway/request.h"

struct gateway_metrics;

struct gateway_metrics *gateway_metrics_create(void);
void gateway_metrics_free(struct gateway_metrics *metrics);

/* Counts and logs a request that has ended. */
void gateway_metrics_count(struct gateway_metrics *metrics, const struct request *request);
void gateway_metrics_write(const struct gateway *gateway, struct buf *out);
