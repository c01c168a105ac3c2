/* The connection that publishes results, live output and alerts, in the order of their posting.
 * A task is finished, and so acknowledged, only once the broker has confirmed its reply, or the
 * reply has proved undeliverable. No call that posts ever waits for the broker. */
#pragma once

#include "daemon/worker.h"

/* What may wait for the broker, with about 100 bytes more for each message. */
#define OUTPUT_BYTES_PER_JOB (2 * MIB)
#define OUTPUT_BYTES_IN_ALL (16 * MIB)
#define ALERT_BYTES_IN_ALL (4 * MIB)

MUST_CHECK struct outbox *outbox_open(struct worker *worker, struct error *err);
/* Runs until the worker stops, connecting again as needed. The argument is the outbox. */
void *outbox_thread(void *argument);
/* Once the worker is stopping: gives up on replies that the broker will not take. */
void outbox_interrupt(struct outbox *outbox);
void outbox_close(struct outbox *outbox);

/* From any thread. With `dead`, the job itself goes to the dead queue first. */
void outbox_post(struct outbox *outbox, struct task *task, bool dead);

/* From any thread. Takes the letter over. */
struct outgoing;
void outbox_post_outgoing(struct outbox *outbox, struct outgoing *outgoing);

/* For the slot that has the task. Copies `body`, and sends it at most once, as a message of type
 * "output". False if it was dropped: too much waits, or the job has no usable reply address. */
bool outbox_post_output(struct outbox *outbox, struct task *task, struct span body);

/* From any thread. Copies both, and cuts the key to 255 bytes. See alerts_raise. */
void outbox_post_alert(struct outbox *outbox, const char *routing_key, struct span body);
