#include "daemon/session_forward.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "common/utf8.h"
#include "daemon/outbox.h"
#include "daemon/outgoing.h"

/* The copy is lost if the other worker's connection breaks, so it is sent again now and then. */
enum { FIRST_RESEND_MS = 5000, SLOWEST_RESEND_MS = 20000 };

void session_forward_await(struct worker *worker, struct task *task, bool waits)
{
    if (inbox_await_peer(worker->inbox, task, waits))
        outbox_post(worker->outbox, task, false);
}

void session_forward_forward(struct worker *worker, struct task *task)
{
    struct relayed *relayed = &task->relayed;
    int64_t now_ms = clock_ms();
    bool is_first = strcmp(relayed->peer, task->delivery.peer) != 0;
    if (is_first || now_ms >= relayed->again_ms) {
        char address[NAME_SIZE];
        worker_copy_peer_queue(worker, address);
        memcpy(relayed->peer, task->delivery.peer, sizeof relayed->peer);
        relayed->pause_ms =
            is_first ? FIRST_RESEND_MS : MIN(2 * relayed->pause_ms, SLOWEST_RESEND_MS);
        relayed->again_ms = now_ms + relayed->pause_ms;
        relayed->sent = true;
        outbox_post_outgoing(worker->outbox, outgoing_for_peer(task, address));
    }
    /* Most steps are back so soon that making room for another job would cost more. */
    session_forward_await(worker, task, !is_first);
}

bool session_forward_listen(struct worker *worker, struct broker *broker, const char *consumer,
                            struct error *err)
{
    char queue[NAME_SIZE];
    if (!topology_declare_private(broker, NULL, queue, err) ||
        !topology_bind(broker, queue, EXCHANGE_WORKERS, worker->name, err) ||
        !broker_consume(broker, queue, consumer, 0, err))
        return false;
    HOLD(&worker->peer_queue_mutex);
    memcpy(worker->peer_queue, queue, sizeof queue);
    return true;
}

struct output {
    struct outbox *outbox;
    struct span body;
};

static void pass_output_on(struct task *task, void *context)
{
    const struct output *output = context;
    outbox_post_output(output->outbox, task, output->body);
}

static int64_t number_at(const struct correlation_id *id, size_t offset)
{
    char digits[24];
    text_format(digits, sizeof digits, "%.*s", (int)(id->len - offset), id->bytes + offset);
    return strtoll(digits, NULL, 10);
}

static void pass_reply_on(struct worker *worker, struct message *message)
{
    int64_t serial = number_at(&message->correlation_id, 0);
    if (strcmp(message->type, "output") == 0) {
        inbox_visit(worker->inbox, serial, pass_output_on,
                    &(struct output){worker->outbox, buf_span(&message->body)});
    } else {
        struct task *task = inbox_answer_for_peer(worker->inbox, serial, &message->body);
        if (task)
            outbox_post(worker->outbox, task, false);
    }
}

bool session_forward_receive(struct worker *worker, struct message *message)
{
    if (strcmp(message->routing_key, worker->name) != 0)
        pass_reply_on(worker, message);
    else if (!inbox_has_copy(worker->inbox, message))
        return true;
    buf_free(&message->body);
    return false;
}

void session_forward_adopt(const struct worker *worker, const struct broker *broker,
                           struct task *task)
{
    const struct access_config *access = &worker->config->access;
    const struct message *message = &task->message;
    const struct correlation_id *serial = &message->correlation_id;
    task->from_peer = true;
    task->lane = memchr(serial->bytes, BULK_MARK, serial->len) ? LANE_BULK : LANE_JOBS;
    const char *mark = memchr(serial->bytes, SESSION_MARK, serial->len);
    if (mark)
        task->delivery.session_run = number_at(serial, (size_t)(mark + 1 - serial->bytes));
    bool trusted = !access->require_user_id || strcmp(message->user_id, broker_user(broker)) == 0 ||
                   access_trusts(access, message->user_id);
    if (trusted && *message->type && utf8_is_text(span_of(message->type))) {
        task->delivery.vouched_tenant = message->type;
        return;
    }
    log_warn("the broker user \"%s\" passed on a session's step; if that is a worker, add it to "
             "access.trusted_senders",
             message->user_id);
    task->delivery.sender = ""; /* Or the step would act for a tenant of the sender's name. */
}
