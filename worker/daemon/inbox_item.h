/* One message that a worker holds, from its arrival to its acknowledgement. It wraps the `message`
 * as the broker gave it, and the `delivery` that the pipeline works on. */
#pragma once

#include <sys/queue.h>

#include "broker/broker.h"
#include "pipeline/pipeline.h"

/* The queue that an item came from. */
enum lane { LANE_JOBS, LANE_BULK, LANE_CONTROL, LANE_BLOBS, LANE_COUNT };

enum inbox_item_state {
    ITEM_QUEUED,
    ITEM_AWAITS_STORE, /* A request about a blob, which no thread has taken yet. */
    ITEM_RUNNING,      /* A slot's thread has it. */
    ITEM_REPLYING,
    ITEM_MOVING, /* To an overflow queue. */
    /* Of these two, only the acknowledgement is left. */
    ITEM_MOVED,
    ITEM_DONE,
};

/* Jobs that came back this often run one at a time, so that one that kills its worker does not take
 * the same neighbours down with it each time. */
enum { SUSPECT_REDELIVERIES = 2 };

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
    int64_t stage_began_us;       /* 0 from the end of its wait until its reply. */

    /* These are fixed before the inbox has it. */
    char tenant[MAX_ID_BYTES + 1];
    uint64_t tenant_hash;
    bool is_step, is_blob_request;
    enum op op; /* Of a step, as is the next. */
    uint64_t session_hash;
    bool is_side_step;         /* See side_steps.h. */
    bool is_waiting_read;      /* A side step that asks to wait for a process. */
    bool taken_ahead, fetched; /* It came beyond the slots' prefetch, or from an overflow queue. */
    size_t overflow_queue;     /* The one that it came from, or else its tenant's. */
    int64_t first_seen_ms;     /* When it first reached a worker. */

    /* Only the inbox changes these, under its lock. */
    TAILQ_ENTRY(inbox_item) link;
    enum inbox_item_state state;
    int64_t arrived_ms, started_ms, not_before_ms;
    bool waits;   /* For something other than a slot, so the worker takes another job meanwhile. */
    bool started; /* A thread has had it. */
    bool has_slot;
    bool awaits_slot; /* It was claimed while every slot was taken. */
    bool handed_back; /* It is a step that had started, and that a drain need not wait for. */
    bool overtaken;   /* A newer job of its tenant has gone to the overflow queue. */
};

TAILQ_HEAD(inbox_items, inbox_item);

/* Takes the message's body over. `serial` is unique within the worker. */
struct inbox_item *inbox_item_create(const struct broker_message *message, int64_t serial,
                                     const struct config *config);
void inbox_item_free(struct inbox_item *item);

/* Reads whose job it is, which takes far less than decoding it. The delivery's sender and vouched
 * tenant must be final. */
void inbox_item_identify(struct inbox_item *item, const struct access_config *access);
size_t inbox_item_tenants_queue(const struct inbox_item *item);
/* Whether it is older than what its tenant has in the overflow queue. */
bool inbox_item_leads_backlog(const struct inbox_item *item);
bool inbox_item_is_suspect(const struct inbox_item *item);
/* Whether a drain has yet to settle it: a step that has started may await a peer's answer, or keep
 * a claim. */
bool inbox_item_is_open_step(const struct inbox_item *item);
/* For a step that has started and is to be moved. It may have run under the id that this worker
 * gave it, so its copy gets that id. */
void inbox_item_keep_id(struct inbox_item *item);
/* Whether it is to be acknowledged. */
bool inbox_item_is_done(const struct inbox_item *item);

/* If not, its result goes to the queue of results. */
bool inbox_item_has_reply_address(const struct inbox_item *item);

/* The caller releases it. */
struct output_target *inbox_item_share_target(struct inbox_item *item);
/* Accepts NULL. */
void output_target_release(struct output_target *target);
