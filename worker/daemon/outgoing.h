/* The messages that a worker publishes, as they wait in the outbox. */
#pragma once

#include "daemon/inbox.h"

/* Where one delivery's live output goes. The task and its letters share it, since either may
 * outlast the other. */
struct output_target {
    _Atomic size_t users, queued_bytes;
    _Atomic bool muted; /* Its address may be what broke the connection. */
    bool proven;        /* The broker has confirmed a piece. Only for the outbox's thread. */
    char reply_to[NAME_SIZE], id[NAME_SIZE];
    struct correlation_id correlation_id;
};

/* Accepts NULL. */
void output_target_release(struct output_target *target);

enum outgoing_kind {
    OUTGOING_RESULT,
    OUTGOING_DEAD, /* The job itself, for the dead queue. Its result follows. */
    OUTGOING_OUTPUT,
    OUTGOING_ALERT,
    OUTGOING_FOR_PEER, /* A session's step, for the worker that holds the session. */
};

/* The correlation id that a peer gets: the task's serial, BULK_MARK for the bulk lane, then
 * SESSION_MARK and the delivery's session_run. */
enum { BULK_MARK = 'b', SESSION_MARK = 's' };

struct forwarding {
    char worker[NAME_SIZE], tenant[NAME_SIZE], id[NAME_SIZE], reply_to[NAME_SIZE];
    struct correlation_id serial;
};

struct outgoing {
    TAILQ_ENTRY(outgoing) link;
    enum outgoing_kind kind;
    struct task *task;             /* Of a result or a dead job; borrowed. */
    struct output_target *target;  /* Of output. */
    char *routing_key;             /* Of an alert. */
    struct forwarding *forwarding; /* Of a step for a peer. */
    uint64_t number;               /* The publication's, once it is sent. */
    int losses;                    /* Connections that broke while it was on its way. */
    size_t body_len;
    char body[]; /* Of output or an alert. */
};

bool task_has_reply_address(const struct task *task);
/* The client's address that it goes to, or "" if it goes to a queue or an exchange of sandq's. */
const char *outgoing_reply_address(const struct outgoing *outgoing);

struct outgoing *outgoing_for_task(struct task *task, enum outgoing_kind kind);
/* These copy what they are given. */
struct outgoing *outgoing_for_peer(const struct task *task, const char *reply_to);
struct outgoing *outgoing_for_output(struct task *task, struct span body);
struct outgoing *outgoing_for_alert(const char *routing_key, struct span body);
void outgoing_free(struct outgoing *outgoing);

/* The memory that output or an alert takes. */
size_t outgoing_size(const struct outgoing *outgoing);
MUST_CHECK bool outgoing_publish(struct outgoing *outgoing, struct broker *broker,
                                 const struct config *config, struct error *err);
