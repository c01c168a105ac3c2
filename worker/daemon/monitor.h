/* Serves /metrics and /healthz on worker.listen, from a thread of its own. */
#pragma once

#include "daemon/worker.h"

struct monitor;

MUST_CHECK struct monitor *monitor_start(struct worker *worker, struct error *err);
/* Accepts NULL. */
void monitor_stop(struct monitor *monitor);
