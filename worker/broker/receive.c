/* Turns frames into events, a frame at a time: the library's own helpers block in the middle of
 * a message, and trip over confirmations. */
#include <poll.h>
#include <string.h>

#include "broker/connection.h"
#include "common/log.h"

enum { KEPT_OF_OVERSIZED = 4096 };

/* NULL unless there is one of that kind. */
static const amqp_field_value_t *find_header(const amqp_table_t *headers, const char *name,
                                             uint8_t kind)
{
    for (int i = 0; i < headers->num_entries; i++) {
        const amqp_table_entry_t *entry = &headers->entries[i];
        if (span_is((struct span){entry->key.bytes, entry->key.len}, name) &&
            entry->value.kind == kind)
            return &entry->value;
    }
    return NULL;
}

/* 0 if it is absent or negative. */
static int64_t read_number(const amqp_table_t *headers, const char *name, int64_t most)
{
    const amqp_field_value_t *found = find_header(headers, name, AMQP_FIELD_KIND_I64);
    return found ? MAX(0, MIN(found->value.i64, most)) : 0;
}

static void read_headers(struct broker_message *message, const amqp_table_t *headers)
{
    /* On a first delivery the count is the sender's, such as that of a job moved back from the
     * dead queue. */
    int64_t returns = read_number(headers, "x-delivery-count", INT32_MAX);
    if (message->redeliveries && returns)
        message->redeliveries = (uint32_t)returns;

    const amqp_field_value_t *sender = find_header(headers, HEADER_SENDER, AMQP_FIELD_KIND_UTF8);
    if (!sender)
        return;
    message->moved = (struct move_record){
        .present = true,
        .redeliveries = (uint32_t)read_number(headers, HEADER_REDELIVERIES, INT32_MAX),
        .first_seen_wall_ms = read_number(headers, HEADER_FIRST_SEEN, INT64_MAX),
        .expires_wall_ms = read_number(headers, HEADER_EXPIRES, INT64_MAX),
    };
    copy_short_string(message->moved.sender, sender->value.bytes);
}

static void read_other_properties(struct other_properties *other,
                                  const amqp_basic_properties_t *properties)
{
    amqp_flags_t flags = properties->_flags;
    if (flags & AMQP_BASIC_CONTENT_TYPE_FLAG)
        copy_short_string(other->content_type, properties->content_type);
    if (flags & AMQP_BASIC_CONTENT_ENCODING_FLAG)
        copy_short_string(other->content_encoding, properties->content_encoding);
    if (flags & AMQP_BASIC_APP_ID_FLAG)
        copy_short_string(other->app_id, properties->app_id);
    if (flags & AMQP_BASIC_EXPIRATION_FLAG)
        copy_short_string(other->expiration, properties->expiration);
    if (flags & AMQP_BASIC_TIMESTAMP_FLAG)
        other->timestamp = properties->timestamp;
    other->has_priority = flags & AMQP_BASIC_PRIORITY_FLAG;
    if (other->has_priority)
        other->priority = properties->priority;
}

static void read_properties(struct broker_message *message,
                            const amqp_basic_properties_t *properties)
{
    amqp_flags_t flags = properties->_flags;
    if (flags & AMQP_BASIC_REPLY_TO_FLAG)
        copy_short_string(message->reply_to, properties->reply_to);
    if (flags & AMQP_BASIC_MESSAGE_ID_FLAG)
        copy_short_string(message->message_id, properties->message_id);
    if (flags & AMQP_BASIC_TYPE_FLAG)
        copy_short_string(message->type, properties->type);
    if (flags & AMQP_BASIC_USER_ID_FLAG)
        copy_short_string(message->user_id, properties->user_id);
    if (flags & AMQP_BASIC_CORRELATION_ID_FLAG) {
        struct correlation_id *id = &message->correlation_id;
        *id = (struct correlation_id){.present = true,
                                      .len = (uint8_t)properties->correlation_id.len};
        if (id->len)
            memcpy(id->bytes, properties->correlation_id.bytes, id->len);
    }
    read_other_properties(&message->other, properties);
    if (flags & AMQP_BASIC_HEADERS_FLAG)
        read_headers(message, &properties->headers);
}

static void read_content(struct broker *broker, const amqp_frame_t *frame,
                         struct broker_event *event)
{
    struct broker_message *message = &broker->arriving.message;
    if (frame->frame_type == AMQP_FRAME_HEADER) {
        message->size = frame->payload.properties.body_size;
        broker->missing_bytes = message->size;
        bool fits = message->size <= config_max_message(broker->config);
        message->body.max = fits ? message->size : KEPT_OF_OVERSIZED;
        read_properties(message, frame->payload.properties.decoded);
    } else {
        amqp_bytes_t piece = frame->payload.body_fragment;
        buf_add(&message->body, piece.bytes, MIN(piece.len, message->body.max - message->body.len));
        broker->missing_bytes -= MIN(piece.len, broker->missing_bytes);
    }
    if (broker->missing_bytes == 0) {
        *event = broker->arriving;
        broker->arriving = (struct broker_event){0};
    }
}

static void begin_delivery(struct broker_event *event, const amqp_basic_deliver_t *deliver)
{
    event->type = EVENT_DELIVERY;
    event->tag = deliver->delivery_tag;
    event->message.redeliveries = deliver->redelivered != 0;
    copy_short_string(event->consumer, deliver->consumer_tag);
    copy_short_string(event->message.routing_key, deliver->routing_key);
}

static void begin_fetched(struct broker_event *event, const amqp_basic_get_ok_t *fetched)
{
    event->type = EVENT_FETCHED;
    event->tag = fetched->delivery_tag;
    event->depth = fetched->message_count;
    event->message.redeliveries = fetched->redelivered != 0;
}

static bool read_method(struct broker *broker, const amqp_method_t *method,
                        struct broker_event *event, struct error *err)
{
    const amqp_basic_ack_t *ack = method->decoded;
    const amqp_basic_nack_t *nack = method->decoded;
    const amqp_basic_return_t *returned = method->decoded;
    const amqp_queue_declare_ok_t *queue = method->decoded;
    switch (method->id) {
    case AMQP_BASIC_DELIVER_METHOD:
        begin_delivery(&broker->arriving, method->decoded);
        return true;
    case AMQP_BASIC_GET_OK_METHOD:
        begin_fetched(&broker->arriving, method->decoded);
        return true;
    case AMQP_BASIC_GET_EMPTY_METHOD:
        *event = (struct broker_event){.type = EVENT_DEPTH};
        return true;
    case AMQP_QUEUE_DECLARE_OK_METHOD:
        *event = (struct broker_event){.type = EVENT_DEPTH, .depth = queue->message_count};
        return true;
    case AMQP_BASIC_RETURN_METHOD:
        broker->arriving.type = EVENT_RETURNED;
        copy_short_string(broker->arriving.message.routing_key, returned->routing_key);
        return true;
    case AMQP_BASIC_ACK_METHOD:
        *event = (struct broker_event){
            .type = EVENT_CONFIRMED, .tag = ack->delivery_tag, .and_earlier = ack->multiple};
        return true;
    case AMQP_BASIC_NACK_METHOD:
        *event = (struct broker_event){
            .type = EVENT_REFUSED, .tag = nack->delivery_tag, .and_earlier = nack->multiple};
        return true;
    case AMQP_CONNECTION_BLOCKED_METHOD:
        log_warn("the broker is short of memory or disk, and holds back what is published");
        broker->blocked = true;
        return true;
    case AMQP_CONNECTION_UNBLOCKED_METHOD:
        log_info("the broker takes what is published again");
        broker->blocked = false;
        return true;
    case AMQP_BASIC_CANCEL_METHOD:
        /* The broker gives no reason. Before 4.3, a timeout closes the channel instead. */
        return error_set(err, ERR_UNAVAILABLE,
                         "the broker ended a consumer: its queue was deleted, or a job was held "
                         "past the broker's consumer_timeout, which must be longer than "
                         "worker.delivery_timeout_s");
    case AMQP_CHANNEL_CLOSE_METHOD:
    case AMQP_CONNECTION_CLOSE_METHOD:
        return broker_report_close(broker, method, err);
    default:
        return true;
    }
}

bool broker_poll(struct broker *broker, struct broker_event *event, struct error *err)
{
    *event = (struct broker_event){0};
    while (event->type == EVENT_NONE) {
        amqp_maybe_release_buffers(broker->state);
        amqp_frame_t frame;
        int status = amqp_simple_wait_frame_noblock(broker->state, &frame, &(struct timeval){0});
        if (status == AMQP_STATUS_TIMEOUT)
            return true;
        if (!broker_check_status(broker, status, err))
            return false;
        if (frame.frame_type == AMQP_FRAME_HEADER || frame.frame_type == AMQP_FRAME_BODY)
            read_content(broker, &frame, event);
        else if (frame.frame_type == AMQP_FRAME_METHOD &&
                 !read_method(broker, &frame.payload.method, event, err))
            return false;
    }
    return true;
}

void broker_wait(const struct broker *broker, int other_fd, int timeout_ms)
{
    /* A synchronous call may have read ahead. */
    if (amqp_frames_enqueued(broker->state) || amqp_data_in_buffer(broker->state))
        return;
    struct pollfd watched[] = {{.fd = amqp_get_sockfd(broker->state), .events = POLLIN},
                               {.fd = other_fd, .events = POLLIN}};
    poll(watched, ARRAY_LEN(watched), MIN(timeout_ms, BROKER_POLL_MS));
}
