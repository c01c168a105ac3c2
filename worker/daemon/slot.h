/* The slots' threads. Each takes one job at a time from the inbox, passes it through the pipeline,
 * and then answers it, forwards it or puts it back. */
#pragma once

#include "daemon/outbox.h"
#include "daemon/webhook.h"
#include "daemon/worker_state.h"

/* All slots may share one. Its members are borrowed. */
struct slot_context {
    struct worker_state *worker;
    struct pipeline *pipeline;
    struct outbox *outbox;
    struct webhook *webhook; /* May be NULL. */
};

/* More than the slots, since a job needs none while it waits for the database, and a side step
 * needs none at all. */
size_t slot_thread_count(const struct worker_config *config);
/* Runs jobs until the worker drains. The argument is a struct slot_context. */
void *slot_thread(void *argument);

enum slot_action {
    SLOT_REPLY,
    SLOT_DEAD_LETTER, /* Send the job to the dead queue, and then reply. */
    SLOT_FORWARD,     /* Send a copy to the delivery's peer, and then await it. */
    SLOT_AWAIT_PEER,  /* Reply with the peer's answer if it has come, or else put the item back. */
    SLOT_HAND_BACK,
    SLOT_SLEEP,
    SLOT_PUT_BACK,
};

struct slot_decision {
    enum slot_action action;
    bool waits; /* The item waits for something other than a slot. */
    bool starts_outage;
    enum outage outage; /* The one that it starts. */
};

/* What a slot does with an item for which the pipeline has returned `next`. Changes nothing. */
struct slot_decision slot_decide(enum next_action next, const struct inbox_item *item,
                                 int64_t now_ms);
