#include "daemon/outgoing.h"

#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/utf8.h"
#include "daemon/moved_job.h"

const char *outgoing_reply_address(const struct outgoing *outgoing)
{
    if (outgoing->kind == OUTGOING_OUTPUT)
        return outgoing->target->reply_to;
    if (outgoing->kind == OUTGOING_RESULT && inbox_item_has_reply_address(outgoing->item))
        return outgoing->item->message.reply_to;
    return "";
}

static struct outgoing *outgoing_create(enum outgoing_kind kind, struct span body)
{
    struct outgoing *outgoing = must_alloc(sizeof *outgoing + body.len);
    outgoing->kind = kind;
    outgoing->body_len = body.len;
    if (body.len)
        memcpy(outgoing->body, body.data, body.len);
    return outgoing;
}

struct outgoing *outgoing_for_item(struct inbox_item *item, enum outgoing_kind kind)
{
    struct outgoing *outgoing = outgoing_create(kind, (struct span){0});
    outgoing->item = item;
    return outgoing;
}

struct outgoing *outgoing_for_notice(void)
{
    return outgoing_create(OUTGOING_NOTICE, (struct span){0});
}

struct outgoing *outgoing_for_output(struct inbox_item *item, struct span body)
{
    struct outgoing *outgoing = outgoing_create(OUTGOING_OUTPUT, body);
    outgoing->target = inbox_item_share_target(item);
    outgoing->target->queued_bytes += outgoing_size(outgoing);
    return outgoing;
}

struct outgoing *outgoing_for_alert(const char *routing_key, struct span body)
{
    struct outgoing *outgoing = outgoing_create(OUTGOING_ALERT, body);
    struct span key = utf8_head(span_of(routing_key), BROKER_NAME_SIZE - 1);
    outgoing->routing_key = must_alloc(key.len + 1);
    memcpy(outgoing->routing_key, key.data, key.len);
    return outgoing;
}

struct outgoing *outgoing_for_peer(const struct delivery *delivery, const char *reply_to,
                                   const struct correlation_id *correlation_id)
{
    struct forward_properties *forward = must_alloc(sizeof *forward);
    text_format(forward->peer, sizeof forward->peer, "%s", delivery->peer);
    text_format(forward->tenant, sizeof forward->tenant, "%s", delivery->job.tenant);
    text_format(forward->id, sizeof forward->id, "%s", delivery->job.id);
    text_format(forward->reply_to, sizeof forward->reply_to, "%s", reply_to);
    forward->correlation_id = *correlation_id;
    struct outgoing *outgoing = outgoing_create(OUTGOING_FOR_PEER, delivery->message);
    outgoing->forward = forward;
    return outgoing;
}

void outgoing_free(struct outgoing *outgoing)
{
    free(outgoing->forward);
    if (outgoing->target)
        outgoing->target->queued_bytes -= outgoing_size(outgoing);
    output_target_release(outgoing->target);
    free(outgoing->routing_key);
    free(outgoing);
}

size_t outgoing_size(const struct outgoing *outgoing)
{
    return sizeof *outgoing + outgoing->body_len;
}

static struct span own_body(const struct outgoing *outgoing)
{
    return (struct span){outgoing->body, outgoing->body_len};
}

static struct publication result_publication(const struct inbox_item *item, const char *queue)
{
    return (struct publication){
        .routing_key = inbox_item_has_reply_address(item) ? item->message.reply_to : queue,
        .body = buf_span(&item->delivery.reply),
        .type = "result",
        .message_id = item->delivery.job.id,
        .correlation_id = &item->message.correlation_id,
    };
}

static struct publication dead_job_publication(const struct inbox_item *item, const char *queue)
{
    return (struct publication){
        .routing_key = queue,
        .body = item->delivery.message,
        .reply_to = item->message.reply_to,
        .message_id = item->delivery.job.id,
        .correlation_id = &item->message.correlation_id,
        .anonymous = true,
    };
}

static struct publication output_publication(const struct outgoing *outgoing)
{
    return (struct publication){
        .routing_key = outgoing->target->reply_to,
        .body = own_body(outgoing),
        .type = "output",
        .message_id = outgoing->target->id,
        .correlation_id = &outgoing->target->correlation_id,
        .transient = true,
    };
}

static struct publication alert_publication(const struct outgoing *outgoing, const char *exchange)
{
    return (struct publication){
        .exchange = exchange,
        .routing_key = outgoing->routing_key,
        .body = own_body(outgoing),
        .type = "alert",
    };
}

/* The body must stay as it came, so the verified tenant travels as the type. */
static struct publication peer_publication(const struct outgoing *outgoing, const char *exchange)
{
    const struct forward_properties *forward = outgoing->forward;
    return (struct publication){
        .exchange = exchange,
        .routing_key = forward->peer,
        .body = own_body(outgoing),
        .type = forward->tenant,
        .reply_to = forward->reply_to,
        .message_id = forward->id,
        .correlation_id = &forward->correlation_id,
        .transient = true,
    };
}

bool outgoing_publish(struct outgoing *outgoing, struct broker *broker, const struct config *config,
                      struct error *err)
{
    struct destination_name destination;
    struct publication publication = {0};
    struct move_record record;
    switch (outgoing->kind) {
    case OUTGOING_RESULT:
        destination = topology_name(config, QUEUE_RESULTS);
        publication = result_publication(outgoing->item, destination.text);
        break;
    case OUTGOING_DEAD:
        destination = topology_name(config, QUEUE_DEAD);
        publication = dead_job_publication(outgoing->item, destination.text);
        break;
    case OUTGOING_OUTPUT:
        publication = output_publication(outgoing);
        break;
    case OUTGOING_ALERT:
        destination = topology_name(config, EXCHANGE_ALERTS);
        publication = alert_publication(outgoing, destination.text);
        break;
    case OUTGOING_FOR_PEER:
        destination = topology_name(config, EXCHANGE_WORKERS);
        publication = peer_publication(outgoing, destination.text);
        break;
    case OUTGOING_MOVED:
        destination = topology_overflow_name(config, inbox_item_tenants_queue(outgoing->item));
        record = moved_job_record(outgoing->item, clock_ms(), clock_wall_ms());
        return broker_move(broker, destination.text, &outgoing->item->message, &record,
                           &outgoing->number, err);
    case OUTGOING_NOTICE:
        destination = topology_name(config, EXCHANGE_WORKERS);
        publication = (struct publication){
            .exchange = destination.text, .routing_key = OVERFLOW_NOTICE_KEY, .transient = true};
        break;
    }
    return broker_publish(broker, &publication, &outgoing->number, err);
}
