/* The connection that consumes jobs and acknowledges them. It publishes nothing, so neither a
 * full broker nor a bad reply address can hold it up. */
#pragma once

#include "daemon/worker.h"

struct intake;

/* Connects, and declares the queues. */
MUST_CHECK struct intake *intake_open(struct worker *worker, struct error *err);
/* Runs until the worker stops, connecting again as needed. The argument is the intake. */
void *intake_thread(void *argument);
void intake_close(struct intake *intake);
