#include "daemon/relay.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/thread.h"
#include "common/utf8.h"
#include "daemon/letter.h"
#include "daemon/outbox.h"

/* The copy is lost if the other worker's connection breaks, so it is sent again now and then. */
enum { FIRST_RESEND_MS = 5000 };

static void copy_own_address(struct worker *worker, char address[NAME_SIZE])
{
    HOLD(&worker->peer_queue_mutex);
    memcpy(address, worker->peer_queue, NAME_SIZE);
}

void relay_forward(struct worker *worker, struct task *task)
{
    struct relayed *relayed = &task->relayed;
    int64_t now_ms = clock_ms();
    bool is_first = strcmp(relayed->peer, task->ticket.peer) != 0;
    if (is_first || now_ms >= relayed->again_ms) {
        char address[NAME_SIZE];
        copy_own_address(worker, address);
        memcpy(relayed->peer, task->ticket.peer, sizeof relayed->peer);
        relayed->pause_ms = is_first ? FIRST_RESEND_MS : 2 * relayed->pause_ms;
        relayed->again_ms = now_ms + relayed->pause_ms;
        relayed->sent = true;
        outbox_post_letter(worker->outbox, letter_for_peer(task, address));
    }
    /* Most steps are back so soon that making room for another job would cost more. */
    if (inbox_await_peer(worker->inbox, task, !is_first))
        outbox_post(worker->outbox, task, false);
}

bool relay_listen(struct worker *worker, struct broker *broker, const char *consumer,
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

bool relay_receive(struct worker *worker, struct message *message)
{
    if (strcmp(message->routing_key, worker->name) == 0)
        return true;
    char digits[24];
    text_format(digits, sizeof digits, "%.*s", message->correlation_id.len,
                message->correlation_id.bytes);
    int64_t serial = strtoll(digits, NULL, 10);
    if (strcmp(message->type, "output") == 0) {
        inbox_visit(worker->inbox, serial, pass_output_on,
                    &(struct output){worker->outbox, buf_span(&message->body)});
    } else {
        struct task *task = inbox_answer_for_peer(worker->inbox, serial, &message->body);
        if (task)
            outbox_post(worker->outbox, task, false);
    }
    buf_free(&message->body);
    return false;
}

const char *relay_vouched_tenant(const struct worker *worker, const struct broker *broker,
                                 const struct message *message)
{
    const struct access_config *access = &worker->config->access;
    bool trusted = !access->require_user_id || strcmp(message->user_id, broker_user(broker)) == 0 ||
                   access_trusts(access, message->user_id);
    return trusted && *message->type && utf8_is_text(span_of(message->type)) ? message->type : NULL;
}
