/* Every message that a worker holds, from its arrival to its acknowledgement. The worker's threads
 * hand items to each other through it, so it is safe from any thread.
 * schedule.h and overflow_decisions.h have its rules. */
#pragma once

#include "daemon/overflow_decisions.h"

enum outage {
    OUTAGE_ENGINE,
    OUTAGE_DATABASE, /* The connection that holds the worker's lock. */
    OUTAGE_AUDIT,    /* The slots' connections, which can fail while that one lasts. */
    OUTAGE_COUNT,
};

struct inbox;

/* Borrows the settings. */
struct inbox *inbox_create(const struct worker_config *config);
void inbox_free(struct inbox *inbox);
/* Readable when there may be something to settle, or inbox_stats has changed. */
int inbox_wakeup_fd(const struct inbox *inbox);

/* Takes the item over. */
void inbox_add(struct inbox *inbox, struct inbox_item *item);

/* For a slot's thread: blocks until a job may start. Once the worker is draining, it gives only
 * the steps that have started, and then NULL. */
struct inbox_item *inbox_take_job(struct inbox *inbox);
/* For a job that has been claimed, which took that long. If it gets no slot, put it back. */
bool inbox_take_slot(struct inbox *inbox, struct inbox_item *item, int64_t claim_us);
/* For one whose attempt needs nothing more but the database. */
void inbox_leave_slot(struct inbox *inbox, struct inbox_item *item);
/* NULL if no control message comes by the deadline. */
struct inbox_item *inbox_take_control(struct inbox *inbox, int64_t deadline_ms);
/* Blocks until there is one, which the caller must reply to. NULL once the worker is draining. */
struct inbox_item *inbox_take_blob_request(struct inbox *inbox);

/* What becomes of an item that was taken. One that `waits` is taken again after a short delay. */
void inbox_put_back(struct inbox *inbox, struct inbox_item *item, bool waits);
/* It is taken again as its delivery's `sleep` says, or once it is cancelled. */
void inbox_put_to_sleep(struct inbox *inbox, struct inbox_item *item);
void inbox_hand_back(struct inbox *inbox, struct inbox_item *item);
void inbox_begin_reply(struct inbox *inbox, struct inbox_item *item);
void inbox_finish(struct inbox *inbox, struct inbox_item *item);

/* Puts it back to await its peer's answer. If that has come, returns true, and the item is the
 * caller's to reply for. */
bool inbox_await_peer(struct inbox *inbox, struct inbox_item *item, bool waits);
/* Takes the answer over if a forwarded step awaits it. Returns that step's item if the caller is to
 * reply for it. */
struct inbox_item *inbox_accept_peer_answer(struct inbox *inbox, int64_t serial,
                                            struct buf *answer);
/* Calls `visit`, which must not block, if that step was forwarded and has not been answered. */
void inbox_visit_forwarded(struct inbox *inbox, int64_t serial,
                           void (*visit)(struct inbox_item *item, void *context), void *context);
/* Whether a peer's step that it has yet to answer is a copy of this message. */
bool inbox_has_copy(struct inbox *inbox, const struct broker_message *message);

/* For the intake, which must carry the plan out. Each move and fetch is then ended by a call below.
 */
struct overflow_plan inbox_plan_overflow(struct inbox *inbox, uint64_t connection,
                                         bool can_publish);
/* With a `problem`, the job stays at this worker. Otherwise the broker has confirmed its copy. */
void inbox_end_move(struct inbox *inbox, struct inbox_item *item, const char *problem);
/* Takes the item over. It is NULL if the queue was empty. `depth` is what is left there. */
void inbox_end_fetch(struct inbox *inbox, size_t queue, struct inbox_item *item, uint32_t depth);
/* For the jobs queue, or an overflow queue. */
void inbox_set_depth(struct inbox *inbox, enum destination queue, uint32_t depth);
/* Ends every fetch, and takes the queues for empty, since the connection is lost. */
void inbox_forget_queues(struct inbox *inbox);

/* Removes an item that is done, or one that should go back to the queue: because of a drain, a
 * long outage, or a connection other than `connection`. The caller frees it. One that can be moved
 * instead is left for inbox_plan_overflow. */
struct inbox_item *inbox_take_to_settle(struct inbox *inbox, uint64_t connection, bool consuming);

bool inbox_holds(struct inbox *inbox, int64_t serial);
/* Makes the item's cancel descriptor readable. */
void inbox_cancel(struct inbox *inbox, int64_t serial);
/* Does so for all that are running, and hands back the steps that wait. */
void inbox_cancel_running(struct inbox *inbox);

/* No job starts during an outage. `cause` is NULL for its end. Logs each change. */
void inbox_set_outage(struct inbox *inbox, enum outage outage, const struct error *cause);
/* No job starts after this. */
void inbox_drain(struct inbox *inbox);

struct inbox_stats {
    size_t held, running, busy_slots, waiting[LANE_COUNT];
    size_t waiting_side_steps[LANE_COUNT]; /* These are not in `waiting`. */
    size_t waiting_reads;
    size_t overflow;       /* The jobs that wait in the overflow queues. */
    uint32_t lookahead;    /* See occupancy_lookahead. */
    bool takes_bulk_ahead; /* Bulk jobs end so soon that the next should be here already. */
    bool outages[OUTAGE_COUNT], draining;
    bool accepting; /* No outage, and not draining. */
};
struct inbox_stats inbox_stats(struct inbox *inbox);
