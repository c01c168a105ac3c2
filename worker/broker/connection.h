/* The inside of a broker connection, and its error handling. Only for the files of this folder. */
#pragma once

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/ssl_socket.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#endif

#include "broker/broker.h"

enum { CHANNEL = 1 };

/* The headers that hold a struct move_record. */
#define HEADER_SENDER "sandq-sender"
#define HEADER_REDELIVERIES "sandq-redeliveries"
#define HEADER_FIRST_SEEN "sandq-first-seen"
#define HEADER_EXPIRES "sandq-expires"

struct broker {
    amqp_connection_state_t state;
    const struct config *config;
    bool healthy, was_denied, blocked;
    int socket;     /* A copy, since the library closes its own whenever it sees fit. */
    size_t address; /* Its place among the configured ones. */
    char user[BROKER_NAME_SIZE];
    long major_version;
    size_t exceeded_size;
    uint64_t published;
    struct broker_event arriving; /* A message whose frames have not all come. */
    uint64_t missing_bytes;
};

/* Each marks the connection unhealthy on failure. A missing queue is ERR_NOT_FOUND, and one that
 * exists with other arguments ERR_CONFLICT; the rest is ERR_UNAVAILABLE. */
MUST_CHECK bool broker_check_status(struct broker *broker, int status, struct error *err);
/* For the latest synchronous call. */
MUST_CHECK bool broker_check_reply(struct broker *broker, struct error *err);
/* For a channel.close or connection.close from the broker. Returns false. */
bool broker_report_close(struct broker *broker, const amqp_method_t *method, struct error *err);

/* After the broker has closed the channel. Its consumers and unconfirmed publications are gone. */
MUST_CHECK bool broker_reopen_channel(struct broker *broker, struct error *err);

/* For an array of entries. */
#define TABLE_OF(array) ((amqp_table_t){.num_entries = ARRAY_LEN(array), .entries = (array)})
amqp_table_entry_t table_entry_text(const char *key, const char *value);
amqp_table_entry_t table_entry_number(const char *key, int64_t value);
void copy_short_string(char out[BROKER_NAME_SIZE], amqp_bytes_t name);
