/* Every delivery that a worker holds, from its arrival to its acknowledgement, and the rules for
 * which runs next. It is the one place where the worker's threads meet. */
#pragma once

#include <sys/queue.h>

#include "broker/broker.h"
#include "pipeline/pipeline.h"

enum lane { LANE_JOBS, LANE_BULK, LANE_CONTROL, LANE_COUNT };
enum outage {
    OUTAGE_ENGINE,
    OUTAGE_DATABASE, /* The connection that holds the worker's lock. */
    OUTAGE_AUDIT,    /* The slots' connections, which can fail while that one lasts. */
    OUTAGE_COUNT,
};

/* Of a session's step that another worker is serving. */
struct relayed {
    char peer[WORKER_NAME_SIZE];
    _Atomic bool sent;
    int64_t again_ms, pause_ms;
    struct buf answer;
};

struct task {
    TAILQ_ENTRY(task) link;
    enum lane lane;
    struct message message;
    uint64_t connection, tag; /* A tag means something only on the connection that gave it. */
    bool from_peer; /* Another worker holds the delivery, so this one acknowledges nothing. */
    struct relayed relayed;
    struct delivery delivery;
    struct output_target *target; /* NULL until it has live output. */
    int64_t stage_began_us;

    enum { TASK_QUEUED, TASK_RUNNING, TASK_REPLYING, TASK_DONE } state;
    int64_t arrived_ms, not_before_ms;
    bool waits; /* For something other than a slot, so the worker takes another job meanwhile. */
};

struct inbox;

struct inbox *inbox_create(const struct worker_config *config);
void inbox_free(struct inbox *inbox);
/* Readable when there may be something to settle, or the census has changed. */
int inbox_wakeup_fd(const struct inbox *inbox);

/* Takes the task over. */
void inbox_add(struct inbox *inbox, struct task *task);
void task_free(struct task *task);

/* For a slot: blocks until a job may run. NULL once the worker is draining. */
struct task *inbox_take_job(struct inbox *inbox);
/* NULL if no control message comes by the deadline. */
struct task *inbox_take_control(struct inbox *inbox, int64_t deadline_ms);

/* What becomes of a task that was taken. */
void inbox_put_back(struct inbox *inbox, struct task *task, bool waits);
void inbox_begin_reply(struct inbox *inbox, struct task *task);
void inbox_finish(struct inbox *inbox, struct task *task);

/* Puts it back to await its peer's answer. If that has come, returns true, and the task is the
 * caller's to reply for. */
bool inbox_await_peer(struct inbox *inbox, struct task *task, bool waits);
/* Takes the answer over. Returns the task if the caller is to reply for it. */
struct task *inbox_answer_for_peer(struct inbox *inbox, int64_t serial, struct buf *answer);
/* Whether a peer's step that it has yet to answer is a copy of this message. */
bool inbox_has_copy(struct inbox *inbox, const struct message *message);
/* Calls `visit`, which must not block, if the task is there and has not been answered. */
void inbox_visit(struct inbox *inbox, int64_t serial, void (*visit)(struct task *, void *),
                 void *context);

/* Removes a task that is done, or one that should go back to the queue: because of a drain, a
 * long outage, or a connection other than `connection`. The caller frees it. */
struct task *inbox_take_to_settle(struct inbox *inbox, uint64_t connection, bool may_requeue);

bool inbox_holds(struct inbox *inbox, int64_t serial);
/* Makes the task's cancel descriptor readable. A serial of 0 means all that are running. */
void inbox_cancel(struct inbox *inbox, int64_t serial);

/* No job starts during an outage. `cause` is NULL for its end. Logs each change. */
void inbox_set_outage(struct inbox *inbox, enum outage outage, const struct error *cause);
/* No job starts after this. */
void inbox_drain(struct inbox *inbox);

struct inbox_stats {
    size_t held, running, waiting[LANE_COUNT];
    bool outages[OUTAGE_COUNT], draining;
    bool accepting; /* No outage, and not draining. */
};
struct inbox_stats inbox_stats(struct inbox *inbox);
