/* Forwards a session's step to the worker that holds the session, and passes its answer back.
 *
 * The worker that got the step from the queue leaves it unacknowledged, and sends a copy whose
 * reply address is its own. So if either worker dies, the step is still in the queue. */
#pragma once

#include "daemon/outbox.h"
#include "daemon/worker_state.h"

/* For the slot that has the item: sends a copy to delivery.peer, and sets when the next is due. */
void session_forward_send(struct worker_state *worker, struct outbox *outbox,
                          struct inbox_item *item);

/* For the intake: makes the queue on which other workers reach this one, and consumes from it. */
MUST_CHECK bool session_forward_listen(struct worker_state *worker, struct broker *broker,
                                       const char *consumer, struct error *err);
/* Whether a message of that queue is a step to serve. If not, it has been dealt with and freed. */
bool session_forward_receive(const struct worker_state *worker, struct outbox *outbox,
                             struct broker_message *message);
/* Gives the item of such a step the lane and the tenant that it had at the sending worker.
 * `own_user` is this worker's login at the broker. */
void session_forward_adopt(struct inbox_item *item, const struct access_config *access,
                           const char *own_user);
