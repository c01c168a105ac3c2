/* The connection that consumes jobs and acknowledges them. It publishes nothing, so neither a
 * full broker nor a bad reply address can hold it up. */
#pragma once

#include "daemon/outbox.h"
#include "daemon/worker_state.h"

struct intake;

/* Borrows both. The outbox gets what peers answer to the steps that this worker forwards. */
struct intake *intake_create(struct worker_state *worker, struct outbox *outbox);
/* Connects, and declares the queues. */
MUST_CHECK bool intake_connect(struct intake *intake, struct error *err);
/* Runs until the worker stops, connecting again as needed. The argument is the intake. */
void *intake_thread(void *argument);
/* Accepts NULL. */
void intake_close(struct intake *intake);
