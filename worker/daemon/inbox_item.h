/* One message that a worker holds, from its arrival to its acknowledgement. It wraps the `message`
 * as the broker gave it, and the `delivery` that the pipeline works on. */
#pragma once

#include <sys/queue.h>

#include "broker/broker.h"
#include "pipeline/pipeline.h"

/* The queue that an item came from. */
enum lane { LANE_JOBS, LANE_BULK, LANE_CONTROL, LANE_COUNT };

enum inbox_item_state {
    ITEM_QUEUED,
    ITEM_RUNNING, /* A slot has it. */
    ITEM_REPLYING,
    ITEM_DONE, /* Only its acknowledgement is left. */
};

/* Of a session's step that another worker is serving. */
struct forward_state {
    char peer[WORKER_NAME_SIZE]; /* The one that got the latest copy. */
    _Atomic bool sent;
    int64_t resend_at_ms, resend_interval_ms;
    struct buf answer; /* If it came while a slot had the item. */
};

/* Where one item's live output goes. The item and its outgoing messages share it, since either may
 * outlast the other. */
struct output_target {
    _Atomic size_t users, queued_bytes;
    _Atomic bool muted; /* Its address may be what broke the connection. */
    bool confirmed;     /* The broker has confirmed a piece. Only for the outbox's thread. */
    char reply_to[BROKER_NAME_SIZE], id[BROKER_NAME_SIZE];
    struct correlation_id correlation_id;
};

struct inbox_item {
    enum lane lane;
    struct broker_message message;
    uint64_t connection, tag; /* A tag means something only on the connection that gave it. */
    bool from_peer; /* Another worker holds the delivery, so this one acknowledges nothing. */
    struct delivery delivery;
    struct forward_state forward;
    struct output_target *target; /* NULL until it has live output. */
    bool had_slot;
    int64_t stage_began_us;

    /* Only the inbox changes these, under its lock. */
    TAILQ_ENTRY(inbox_item) link;
    enum inbox_item_state state;
    int64_t arrived_ms, not_before_ms;
    bool waits; /* For something other than a slot, so the worker takes another job meanwhile. */
};

TAILQ_HEAD(inbox_items, inbox_item);

/* Takes the message's body over. `serial` is unique within the worker. */
struct inbox_item *inbox_item_create(const struct broker_message *message, int64_t serial,
                                     const struct config *config);
void inbox_item_free(struct inbox_item *item);

/* If not, its result goes to the queue of results. */
bool inbox_item_has_reply_address(const struct inbox_item *item);

/* The caller releases it. */
struct output_target *inbox_item_share_target(struct inbox_item *item);
/* Accepts NULL. */
void output_target_release(struct output_target *target);
