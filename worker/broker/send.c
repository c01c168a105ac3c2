/* What a client sends to the broker: publications, acknowledgements, requests for one message or
 * a depth, and starting and ending consumers. */
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "broker/connection.h"
#include "broker/direct_address.h"
#include "common/clock.h"
#include "common/thread.h"

enum { HEARTBEAT_MARGIN_MS = 250 };

static amqp_flags_t set_text(amqp_bytes_t *property, const char *text, amqp_flags_t flag)
{
    if (!text || !*text)
        return 0;
    *property = amqp_cstring_bytes(text);
    return flag;
}

bool broker_is_direct_address(const char *reply_to)
{
    return starts_with(reply_to, DIRECT_ADDRESS_PREFIX);
}

bool broker_would_fail_on(const struct broker *broker, const char *reply_to)
{
    /* Later versions drop such a message, and are free to change the form. */
    return broker->major_version == 3 && starts_with(reply_to, DIRECT_ADDRESS_PREFIX ".") &&
           !direct_address_is_well_formed(reply_to);
}

/* Asked to publish after two heartbeats of silence, librabbitmq 0.11 waits for the broker with no
 * time limit. So the silence must be noticed here, a moment before the library would. */
static bool has_gone_silent(const struct broker *broker)
{
    int64_t limit_ms = (int64_t)amqp_get_heartbeat(broker->state) * 2000 - HEARTBEAT_MARGIN_MS;
    struct tcp_info tcp = {0};
    socklen_t size = sizeof tcp;
    if (limit_ms <= 0 || getsockopt(broker->socket, IPPROTO_TCP, TCP_INFO, &tcp, &size) != 0)
        return false;
    return tcp.tcpi_last_data_recv >= limit_ms && !fd_wait_readable(broker->socket, 0);
}

static amqp_basic_properties_t properties_of(const struct broker *broker,
                                             const struct publication *publication)
{
    amqp_basic_properties_t properties = {
        .delivery_mode =
            publication->transient ? AMQP_DELIVERY_NONPERSISTENT : AMQP_DELIVERY_PERSISTENT,
    };
    const char *user = publication->anonymous ? NULL : broker->user;
    properties._flags =
        AMQP_BASIC_DELIVERY_MODE_FLAG |
        set_text(&properties.content_type, "application/json", AMQP_BASIC_CONTENT_TYPE_FLAG) |
        set_text(&properties.user_id, user, AMQP_BASIC_USER_ID_FLAG) |
        set_text(&properties.type, publication->type, AMQP_BASIC_TYPE_FLAG) |
        set_text(&properties.reply_to, publication->reply_to, AMQP_BASIC_REPLY_TO_FLAG) |
        set_text(&properties.message_id, publication->message_id, AMQP_BASIC_MESSAGE_ID_FLAG);
    const struct correlation_id *id = publication->correlation_id;
    if (id && id->present) {
        properties._flags |= AMQP_BASIC_CORRELATION_ID_FLAG;
        properties.correlation_id = (amqp_bytes_t){.len = id->len, .bytes = (void *)id->bytes};
    }
    return properties;
}

static bool publish(struct broker *broker, const struct publication *publication,
                    const amqp_basic_properties_t *properties, uint64_t *number, struct error *err)
{
    /* Some versions return a direct reply even when they have delivered it. */
    bool mandatory = !publication->exchange && !publication->transient &&
                     !broker_is_direct_address(publication->routing_key);
    amqp_bytes_t body = {.len = publication->body.len, .bytes = (void *)publication->body.data};
    *number = ++broker->published;
    if (has_gone_silent(broker))
        return broker_check_status(broker, AMQP_STATUS_HEARTBEAT_TIMEOUT, err);
    int status = amqp_basic_publish(
        broker->state, CHANNEL, amqp_cstring_bytes(publication->exchange ?: ""),
        amqp_cstring_bytes(publication->routing_key), mandatory, false, properties, body);
    return broker_check_status(broker, status, err);
}

bool broker_publish(struct broker *broker, const struct publication *publication, uint64_t *number,
                    struct error *err)
{
    amqp_basic_properties_t properties = properties_of(broker, publication);
    return publish(broker, publication, &properties, number, err);
}

static void set_other_properties(amqp_basic_properties_t *properties,
                                 const struct other_properties *other)
{
    properties->_flags &= ~(amqp_flags_t)AMQP_BASIC_CONTENT_TYPE_FLAG;
    properties->_flags |=
        set_text(&properties->content_type, other->content_type, AMQP_BASIC_CONTENT_TYPE_FLAG) |
        set_text(&properties->content_encoding, other->content_encoding,
                 AMQP_BASIC_CONTENT_ENCODING_FLAG) |
        set_text(&properties->app_id, other->app_id, AMQP_BASIC_APP_ID_FLAG);
    properties->priority = other->priority;
    if (other->has_priority)
        properties->_flags |= AMQP_BASIC_PRIORITY_FLAG;
    properties->timestamp = other->timestamp;
    if (other->timestamp)
        properties->_flags |= AMQP_BASIC_TIMESTAMP_FLAG;
}

bool broker_move(struct broker *broker, const char *queue, const struct broker_message *message,
                 const struct move_record *record, uint64_t *number, struct error *err)
{
    struct publication publication = {
        .routing_key = queue,
        .body = buf_span(&message->body),
        .type = message->type,
        .reply_to = message->reply_to,
        .message_id = message->message_id,
        .correlation_id = &message->correlation_id,
    };
    amqp_basic_properties_t properties = properties_of(broker, &publication);
    set_other_properties(&properties, &message->other);
    amqp_table_entry_t headers[] = {
        table_entry_text(HEADER_SENDER, record->sender),
        table_entry_number(HEADER_REDELIVERIES, record->redeliveries),
        table_entry_number(HEADER_FIRST_SEEN, record->first_seen_wall_ms),
        table_entry_number(HEADER_EXPIRES, record->expires_wall_ms),
    };
    properties.headers = TABLE_OF(headers);
    char expiration[24] = "";
    /* Some versions close the channel over a longer one. */
    if (record->expires_wall_ms)
        text_format(expiration, sizeof expiration, "%" PRId64,
                    MAX(0, MIN(record->expires_wall_ms - clock_wall_ms(), (int64_t)UINT32_MAX)));
    properties._flags |= AMQP_BASIC_HEADERS_FLAG |
                         set_text(&properties.expiration, expiration, AMQP_BASIC_EXPIRATION_FLAG);
    return publish(broker, &publication, &properties, number, err);
}

bool broker_can_move(const struct broker_message *message)
{
    return message->body.len == message->size &&
           strcmp(message->reply_to, DIRECT_ADDRESS_PREFIX) != 0;
}

static bool consume(struct broker *broker, const char *queue, const char *consumer,
                    uint16_t prefetch, amqp_table_t arguments, struct error *err)
{
    amqp_basic_qos(broker->state, CHANNEL, 0, prefetch, false);
    if (!broker_check_reply(broker, err))
        return false;
    amqp_basic_consume(broker->state, CHANNEL, amqp_cstring_bytes(queue),
                       amqp_cstring_bytes(consumer), false, prefetch == 0, false, arguments);
    return broker_check_reply(broker, err);
}

bool broker_consume(struct broker *broker, const char *queue, const char *consumer,
                    uint16_t prefetch, struct error *err)
{
    return consume(broker, queue, consumer, prefetch, amqp_empty_table, err);
}

bool broker_consume_surplus(struct broker *broker, const char *queue, const char *consumer,
                            uint16_t prefetch, struct error *err)
{
    amqp_table_entry_t arguments[] = {table_entry_number("x-priority", -1)};
    return consume(broker, queue, consumer, prefetch, TABLE_OF(arguments), err);
}

bool broker_stop_consuming(struct broker *broker, const char *consumer, struct error *err)
{
    amqp_basic_cancel(broker->state, CHANNEL, amqp_cstring_bytes(consumer));
    return broker_check_reply(broker, err);
}

bool broker_fetch(struct broker *broker, const char *queue, struct error *err)
{
    amqp_basic_get_t get = {.queue = amqp_cstring_bytes(queue)};
    int status = amqp_send_method(broker->state, CHANNEL, AMQP_BASIC_GET_METHOD, &get);
    return broker_check_status(broker, status, err);
}

bool broker_ask_depth(struct broker *broker, const char *queue, struct error *err)
{
    amqp_queue_declare_t declare = {.queue = amqp_cstring_bytes(queue), .passive = true};
    int status = amqp_send_method(broker->state, CHANNEL, AMQP_QUEUE_DECLARE_METHOD, &declare);
    return broker_check_status(broker, status, err);
}

bool broker_ack(struct broker *broker, uint64_t tag, struct error *err)
{
    return broker_check_status(broker, amqp_basic_ack(broker->state, CHANNEL, tag, false), err);
}

bool broker_requeue(struct broker *broker, uint64_t tag, struct error *err)
{
    /* Not basic.nack: RabbitMQ 4.3 does not count that, so a job could come back for ever. */
    return broker_check_status(broker, amqp_basic_reject(broker->state, CHANNEL, tag, true), err);
}
