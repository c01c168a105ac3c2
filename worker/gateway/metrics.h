/* The gateway's metrics. */
#pragma once

#include "gateway/request.h"

struct traffic;

struct traffic *traffic_create(void);
void traffic_free(struct traffic *traffic);

/* Counts and logs a request that has ended. */
void traffic_count(struct traffic *traffic, const struct request *request);
void traffic_put_metrics(const struct gateway *gateway, struct buf *out);
