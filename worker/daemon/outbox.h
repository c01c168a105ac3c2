/* The connection that publishes results. A task is finished, and so acknowledged, only once the
 * broker has confirmed its reply, or the reply has proved undeliverable. */
#pragma once

#include "daemon/worker.h"

MUST_CHECK struct outbox *outbox_open(struct worker *worker, struct error *err);
/* Runs until the worker stops, connecting again as needed. The argument is the outbox. */
void *outbox_thread(void *argument);
/* Once the worker is stopping: gives up on replies that the broker will not take. */
void outbox_interrupt(struct outbox *outbox);
void outbox_close(struct outbox *outbox);

/* From any thread. With `dead`, the job itself goes to the dead queue first. */
void outbox_post(struct outbox *outbox, struct task *task, bool dead);
