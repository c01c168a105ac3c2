/* Serves /metrics and /healthz on worker.listen, from a thread of its own. */
#pragma once

#include "daemon/worker_state.h"
#include "pipeline/services.h"

struct metrics_server;

/* Borrows all three. */
MUST_CHECK struct metrics_server *metrics_server_start(struct worker_state *worker,
                                                       const struct stats *stats,
                                                       const struct services *services,
                                                       struct error *err);
/* Accepts NULL. */
void metrics_server_stop(struct metrics_server *metrics);
