#include "daemon/session_forward.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/utf8.h"
#include "daemon/outgoing.h"

/* The copy is lost if the other worker's connection breaks, so it is sent again now and then. */
enum { FIRST_RESEND_MS = 5000, SLOWEST_RESEND_MS = 20000 };

/* The correlation id that a peer gets: the delivery's serial, BULK_MARK for the bulk queue, then
 * SESSION_MARK and the delivery's session_run. */
#define BULK_MARK "b"
#define SESSION_MARK "s"

static struct correlation_id encode_correlation_id(const struct inbox_item *item)
{
    struct correlation_id id = {.present = true};
    text_format(id.bytes, sizeof id.bytes, "%" PRId64 "%s" SESSION_MARK "%" PRId64,
                item->delivery.serial, item->lane == LANE_BULK ? BULK_MARK : "",
                item->delivery.session_run);
    id.len = (uint8_t)strlen(id.bytes);
    return id;
}

static int64_t number_at(const struct correlation_id *id, size_t offset)
{
    char digits[24];
    text_format(digits, sizeof digits, "%.*s", (int)(id->len - offset), id->bytes + offset);
    return strtoll(digits, NULL, 10);
}

static void decode_correlation_id(struct inbox_item *item)
{
    const struct correlation_id *id = &item->message.correlation_id;
    item->lane = memchr(id->bytes, BULK_MARK[0], id->len) ? LANE_BULK : LANE_JOBS;
    const char *mark = memchr(id->bytes, SESSION_MARK[0], id->len);
    if (mark)
        item->delivery.session_run = number_at(id, (size_t)(mark + 1 - id->bytes));
}

void session_forward_send(struct worker_state *worker, struct outbox *outbox,
                          struct inbox_item *item)
{
    struct forward_state *forward = &item->forward;
    if (strcmp(forward->peer, item->delivery.peer) == 0)
        forward->resend_interval_ms = MIN(2 * forward->resend_interval_ms, SLOWEST_RESEND_MS);
    else
        forward->resend_interval_ms = FIRST_RESEND_MS;
    forward->resend_at_ms = clock_ms() + forward->resend_interval_ms;
    memcpy(forward->peer, item->delivery.peer, sizeof forward->peer);
    forward->sent = true;

    char reply_to[BROKER_NAME_SIZE];
    worker_copy_peer_queue(worker, reply_to);
    struct correlation_id id = encode_correlation_id(item);
    outbox_post(outbox, outgoing_for_peer(&item->delivery, reply_to, &id));
}

bool session_forward_listen(struct worker_state *worker, struct broker *broker,
                            const char *consumer, struct error *err)
{
    char queue[BROKER_NAME_SIZE];
    if (!topology_declare_private(broker, NULL, queue, err) ||
        !topology_bind(broker, queue, EXCHANGE_WORKERS, worker->name, err) ||
        !broker_consume(broker, queue, consumer, 0, err))
        return false;
    worker_set_peer_queue(worker, queue);
    return true;
}

struct peer_output {
    struct outbox *outbox;
    struct span body;
};

static void post_peer_output(struct inbox_item *item, void *context)
{
    const struct peer_output *output = context;
    outbox_post_output(output->outbox, item, output->body);
}

static void pass_to_client(struct inbox *inbox, struct outbox *outbox,
                           struct broker_message *message)
{
    int64_t serial = number_at(&message->correlation_id, 0);
    if (strcmp(message->type, "output") == 0) {
        struct peer_output output = {.outbox = outbox, .body = buf_span(&message->body)};
        inbox_visit_forwarded(inbox, serial, post_peer_output, &output);
        return;
    }
    struct inbox_item *item = inbox_accept_peer_answer(inbox, serial, &message->body);
    if (item)
        outbox_post_reply(outbox, item);
}

bool session_forward_receive(const struct worker_state *worker, struct outbox *outbox,
                             struct broker_message *message)
{
    /* A step is sent to the worker's name, and an answer to the name of its queue. */
    bool is_step = strcmp(message->routing_key, worker->name) == 0;
    if (is_step && !inbox_has_copy(worker->inbox, message))
        return true;
    if (!is_step)
        pass_to_client(worker->inbox, outbox, message);
    buf_free(&message->body);
    return false;
}

void session_forward_adopt(struct inbox_item *item, const struct access_config *access,
                           const char *own_user)
{
    const struct broker_message *message = &item->message;
    item->from_peer = item->delivery.from_peer = true;
    decode_correlation_id(item);
    bool trusted = !access->require_user_id || strcmp(message->user_id, own_user) == 0 ||
                   access_trusts(access, message->user_id);
    if (trusted && *message->type && utf8_is_text(span_of(message->type))) {
        item->delivery.vouched_tenant = message->type;
        return;
    }
    log_warn("the broker user \"%s\" passed on a session's step; if that is a worker, add it to "
             "access.trusted_senders",
             message->user_id);
    item->delivery.sender = ""; /* Or the step would act for a tenant of the sender's name. */
}
