/* Serves /metrics and /healthz on worker.listen, from a thread of its own. */
#pragma once

#include "daemon/worker_state.h"

struct monitor;

/* Borrows all three. */
MUST_CHECK struct monitor *monitor_start(const struct worker_state *worker,
                                         const struct stats *stats, struct pool *pool,
                                         struct error *err);
/* Accepts NULL. */
void monitor_stop(struct monitor *monitor);
