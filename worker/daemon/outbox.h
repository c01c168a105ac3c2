/* The connection that publishes results, live output, alerts and moved jobs, in the order of their
 * posting.
 * An item is finished, and so acknowledged, only once the broker has confirmed its reply, or the
 * reply has proved undeliverable. No call that posts ever waits for the broker. */
#pragma once

#include "daemon/outgoing.h"
#include "daemon/worker_state.h"

/* What may wait for the broker, with about 100 bytes more for each message. */
#define OUTPUT_BYTES_PER_JOB (2 * MIB)
#define OUTPUT_BYTES_IN_ALL (16 * MIB)
#define ALERT_BYTES_IN_ALL (4 * MIB)

struct outbox;

/* Borrows both. It adds the time that replies take to `stats`. */
struct outbox *outbox_create(struct worker_state *worker, struct stats *stats);
MUST_CHECK bool outbox_connect(struct outbox *outbox, struct error *err);
/* Runs until the worker stops, connecting again as needed. The argument is the outbox. */
void *outbox_thread(void *argument);
/* Once the worker is stopping: gives up on replies that the broker will not take. */
void outbox_interrupt(struct outbox *outbox);
/* Accepts NULL. */
void outbox_close(struct outbox *outbox);

/* From any thread. Takes the message over. */
void outbox_post(struct outbox *outbox, struct outgoing *outgoing);

/* From any thread. Sends the item's reply, and then finishes the item. */
void outbox_post_reply(struct outbox *outbox, struct inbox_item *item);
/* The same, but the job itself goes to the dead queue first. */
void outbox_post_dead_letter(struct outbox *outbox, struct inbox_item *item);

/* For a thread that has the item. Copies `body`, and sends it at most once, as a message of type
 * "output". False if it was dropped: too much waits, or the job has no usable reply address. */
bool outbox_post_output(struct outbox *outbox, struct inbox_item *item, struct span body);

/* From any thread. Copies both, and cuts the key to 255 bytes. If too many wait, it is dropped. */
void outbox_post_alert(struct outbox *outbox, const char *routing_key, struct span body);
