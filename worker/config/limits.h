/* The limits on what one run may use. */
#pragma once

#include "common/settings.h"

struct limits {
    uint32_t timeout_ms, total_timeout_ms, memory_mb, pids, disk_mb, output_bytes;
    double cpus;
};

/* Names, types and widest ranges of the limits, for jobs as for settings. */
extern const struct setting limit_settings[];
double limits_get(const struct limits *limits, const struct setting *limit);
void limits_set(struct limits *limits, const struct setting *limit, double value);
