/* One AMQP connection with one channel. It belongs to one thread, which must call broker_poll
 * at least every BROKER_POLL_MS, since heartbeats go out only then. After a failed call the
 * connection is of no more use. */
#pragma once

#include "common/buf.h"
#include "config/config.h"

enum { BROKER_POLL_MS = 250, BROKER_NAME_SIZE = 256 };

struct broker;

/* Tries each of the configured addresses. `role` shows in the broker's list of connections. */
MUST_CHECK struct broker *broker_connect(const struct config *config, const char *role,
                                         struct error *err);
/* Accepts NULL. Unacknowledged deliveries go back to their queues. */
void broker_close(struct broker *broker);
/* From any thread: breaks the connection, which fails a call that a full broker is holding up. */
void broker_interrupt(const struct broker *broker);

/* Whether it failed because the user lacks a permission. */
bool broker_was_denied(const struct broker *broker);
/* Whether the broker holds back what is published, as far as broker_poll has read. It tells only
 * a connection that has published since the shortage began. */
bool broker_is_blocked(const struct broker *broker);

/* The broker's max_message_size, if it failed for publishing more than that. Otherwise 0. */
size_t broker_exceeded_size(const struct broker *broker);

/* The name that it logged in with. */
const char *broker_user(const struct broker *broker);

/* Any bytes, as AMQP allows. */
struct correlation_id {
    bool present;
    uint8_t len;
    char bytes[BROKER_NAME_SIZE];
};

/* What a worker writes on a job that it moves to another queue. Anyone can write the same. */
struct move_record {
    bool present;
    char sender[BROKER_NAME_SIZE]; /* The user_id that the job first came with. */
    uint32_t redeliveries;
    int64_t first_seen_wall_ms;
    int64_t expires_wall_ms; /* 0 if it has no expiration. */
};

/* The properties that only a move reads. Each is "" or 0 if absent. */
struct other_properties {
    char content_type[BROKER_NAME_SIZE], content_encoding[BROKER_NAME_SIZE],
        app_id[BROKER_NAME_SIZE], expiration[BROKER_NAME_SIZE];
    bool has_priority;
    uint8_t priority;
    uint64_t timestamp;
};

struct broker_message {
    struct buf body; /* Of one above the size limit, only the start. */
    uint64_t size;
    char reply_to[BROKER_NAME_SIZE], message_id[BROKER_NAME_SIZE], type[BROKER_NAME_SIZE],
        routing_key[BROKER_NAME_SIZE];
    char user_id[BROKER_NAME_SIZE]; /* The sender's login, which the broker has verified, or "". */
    struct correlation_id correlation_id;
    struct other_properties other;
    uint32_t redeliveries;
    struct move_record moved;
};

struct broker_event {
    enum {
        EVENT_NONE,
        EVENT_DELIVERY,
        EVENT_FETCHED,  /* A delivery that broker_fetch asked for. It has the queue's depth too. */
        EVENT_DEPTH,    /* Answers broker_ask_depth, or a broker_fetch that found nothing. */
        EVENT_RETURNED, /* A publication reached no queue. It is confirmed all the same. */
        EVENT_CONFIRMED,
        EVENT_REFUSED,
    } type;
    uint64_t tag;     /* A delivery's tag, or a publication's number. */
    bool and_earlier; /* The confirmation or refusal covers all earlier publications too. */
    uint32_t depth;
    char consumer[BROKER_NAME_SIZE];
    struct broker_message message; /* The caller frees its body. */
};

/* Never blocks. Call it until EVENT_NONE before waiting. */
MUST_CHECK bool broker_poll(struct broker *broker, struct broker_event *event, struct error *err);
/* Returns when there may be an event, when `other_fd` (or -1) is readable, or after the time. */
void broker_wait(const struct broker *broker, int other_fd, int timeout_ms);

struct publication {
    const char *exchange, *routing_key; /* A NULL exchange is the default one. */
    struct span body;
    const char *type, *reply_to, *message_id;    /* Each may be NULL. */
    const struct correlation_id *correlation_id; /* May be NULL. */
    bool transient; /* Not written to disk, and not returned if it reaches no queue. */
    bool anonymous; /* No user_id: for someone else's message, which must not gain our rights. */
};

/* Confirmed later under the number that it puts in *number. Its user_id is this connection's. */
MUST_CHECK bool broker_publish(struct broker *broker, const struct publication *publication,
                               uint64_t *number, struct error *err);

/* The same for a copy of a message, with the record in place of its headers: those can make the
 * broker send it to further queues, where it would have this connection's user_id. */
MUST_CHECK bool broker_move(struct broker *broker, const char *queue,
                            const struct broker_message *message, const struct move_record *record,
                            uint64_t *number, struct error *err);
/* False if it was not kept whole, or if the broker would close the channel over its reply_to. */
bool broker_can_move(const struct broker_message *message);

/* RabbitMQ's direct reply-to. Publishing to a malformed one can cost the connection. */
bool broker_is_direct_address(const char *reply_to);
/* Whether it is a direct address that this broker cannot have made, and would fail on. */
bool broker_would_fail_on(const struct broker *broker, const char *reply_to);

/* With a prefetch of 0, deliveries need no acknowledgement. */
MUST_CHECK bool broker_consume(struct broker *broker, const char *queue, const char *consumer,
                               uint16_t prefetch, struct error *err);
/* Such a consumer gets a message only when no ordinary one, of any connection, has room for it. */
MUST_CHECK bool broker_consume_surplus(struct broker *broker, const char *queue,
                                       const char *consumer, uint16_t prefetch, struct error *err);
MUST_CHECK bool broker_stop_consuming(struct broker *broker, const char *consumer,
                                      struct error *err);

/* These do not wait. Each is answered by one event, in the order of asking. */
MUST_CHECK bool broker_fetch(struct broker *broker, const char *queue, struct error *err);
MUST_CHECK bool broker_ask_depth(struct broker *broker, const char *queue, struct error *err);

MUST_CHECK bool broker_ack(struct broker *broker, uint64_t tag, struct error *err);
/* Counts as one of the message's deliveries. */
MUST_CHECK bool broker_requeue(struct broker *broker, uint64_t tag, struct error *err);
