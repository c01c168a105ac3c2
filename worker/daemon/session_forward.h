/* Passes a session's step to the worker that holds the session, and its answer back.
 *
 * The worker that got the step from the queue leaves it unacknowledged, and sends a copy whose
 * reply address is its own. So if either worker dies, the step is still in the queue. */
#pragma once

#include "daemon/worker.h"

/* For a slot whose task belongs with delivery.peer. Gives the task back to the inbox. */
void session_forward_forward(struct worker *worker, struct task *task);
/* The same, without sending, for one that has been forwarded before. */
void session_forward_await(struct worker *worker, struct task *task, bool waits);

/* For the intake: makes the queue on which other workers reach this one, and consumes from it. */
MUST_CHECK bool session_forward_listen(struct worker *worker, struct broker *broker,
                                       const char *consumer, struct error *err);
/* Whether a message of that queue is a step to serve. If not, it has been dealt with and freed. */
bool session_forward_receive(struct worker *worker, struct message *message);
/* Gives the task of such a step the lane and the tenant that it had at the sending worker. */
void session_forward_adopt(const struct worker *worker, const struct broker *broker,
                           struct task *task);
