/* The intake's use of the overflow queues, on one connection: it has jobs moved there, watches how
 * many wait, and fetches them as the inbox has room. A consumer would not do for that, since it
 * would hold a job at a full worker. overflow_decisions.h has the rules. */
#pragma once

#include "daemon/outbox.h"
#include "daemon/worker_state.h"

struct overflow;

/* Borrows all three. */
struct overflow *overflow_create(struct worker_state *worker, struct broker *broker,
                                 struct outbox *outbox);
/* Accepts NULL. */
void overflow_free(struct overflow *overflow);

/* Asks for the notices of moves, on the queue that session_forward_listen has made. */
MUST_CHECK bool overflow_listen(struct overflow *overflow, struct error *err);
/* Whether a message of that queue is such a notice. If so, it has been dealt with and freed. */
bool overflow_receive_notice(struct overflow *overflow, struct broker_message *message);
/* For each job that has been moved. */
void overflow_note_move(struct overflow *overflow);

/* Does what is due, and waits for no answer. Call it again within *wait_ms. */
MUST_CHECK bool overflow_advance(struct overflow *overflow, uint64_t connection, int *wait_ms,
                                 struct error *err);
/* For EVENT_DEPTH. */
void overflow_receive_depth(struct overflow *overflow, uint32_t depth);
/* For EVENT_FETCHED. Returns the number of the queue that the job is from. */
size_t overflow_take_fetch(struct overflow *overflow);
