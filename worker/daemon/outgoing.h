/* The messages that a worker publishes, as they wait in the outbox. */
#pragma once

#include "daemon/inbox_item.h"

enum outgoing_kind {
    OUTGOING_RESULT,
    OUTGOING_DEAD, /* The job itself, for the dead queue. Its result follows. */
    OUTGOING_OUTPUT,
    OUTGOING_ALERT,
    OUTGOING_FOR_PEER, /* A session's step, for the worker that holds the session. */
    OUTGOING_MOVED,    /* The job itself, for its tenant's overflow queue. */
    OUTGOING_NOTICE,   /* Tells all workers that the overflow queues have new jobs. */
};

/* The routing key of OUTGOING_NOTICE. No worker can have this name. */
#define OVERFLOW_NOTICE_KEY "overflow"

/* What a step for a peer carries besides its body. */
struct forward_properties {
    char peer[BROKER_NAME_SIZE], tenant[BROKER_NAME_SIZE], id[BROKER_NAME_SIZE],
        reply_to[BROKER_NAME_SIZE];
    struct correlation_id correlation_id;
};

struct outgoing {
    TAILQ_ENTRY(outgoing) link;
    enum outgoing_kind kind;
    struct inbox_item *item;            /* Of a result, or a dead or moved job; borrowed. */
    struct output_target *target;       /* Of output. */
    char *routing_key;                  /* Of an alert. */
    struct forward_properties *forward; /* Of a step for a peer. */
    uint64_t number;                    /* The publication's, once it is sent. */
    int losses;                         /* Connections that broke while it was on its way. */
    size_t body_len;
    char body[]; /* Of output, an alert or a step for a peer. */
};

/* For OUTGOING_RESULT, OUTGOING_DEAD or OUTGOING_MOVED. */
struct outgoing *outgoing_for_item(struct inbox_item *item, enum outgoing_kind kind);
struct outgoing *outgoing_for_notice(void);
/* These copy what they are given. */
struct outgoing *outgoing_for_output(struct inbox_item *item, struct span body);
struct outgoing *outgoing_for_alert(const char *routing_key, struct span body);
struct outgoing *outgoing_for_peer(const struct delivery *delivery, const char *reply_to,
                                   const struct correlation_id *correlation_id);
void outgoing_free(struct outgoing *outgoing);

/* The client's address that it goes to, or "" if it goes to a queue or an exchange of sandq's. */
const char *outgoing_reply_address(const struct outgoing *outgoing);
/* The memory that output or an alert takes. */
size_t outgoing_size(const struct outgoing *outgoing);
MUST_CHECK bool outgoing_publish(struct outgoing *outgoing, struct broker *broker,
                                 const struct config *config, struct error *err);
