#pragma once

#include "daemon/worker.h"

/* Sends a JSON body to the alerts exchange, and to the webhook if one is set. It copies what it
 * is given and never waits; what cannot be delivered is counted and logged. Raise a job's alert
 * before posting its result, so that it has left by the time the job is acknowledged. */
void alerts_raise(struct worker *worker, const char *routing_key, struct span body);
