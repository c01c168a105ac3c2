#include "daemon/outgoing.h"

#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/utf8.h"

bool task_has_reply_address(const struct task *task)
{
    return *task->message.reply_to && !task->delivery.replies_to_own_queue;
}

const char *outgoing_reply_address(const struct outgoing *outgoing)
{
    if (outgoing->kind == OUTGOING_OUTPUT)
        return outgoing->target->reply_to;
    if (outgoing->kind == OUTGOING_RESULT && task_has_reply_address(outgoing->task))
        return outgoing->task->message.reply_to;
    return "";
}

static struct output_target *share_feed(struct task *task)
{
    if (!task->target) {
        struct output_target *target = must_alloc(sizeof *target);
        *target =
            (struct output_target){.users = 1, .correlation_id = task->message.correlation_id};
        text_format(target->reply_to, sizeof target->reply_to, "%s", task->message.reply_to);
        text_format(target->id, sizeof target->id, "%s", task->delivery.job.id);
        task->target = target;
    }
    task->target->users++;
    return task->target;
}

void output_target_release(struct output_target *target)
{
    if (target && --target->users == 0)
        free(target);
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

struct outgoing *outgoing_for_task(struct task *task, enum outgoing_kind kind)
{
    struct outgoing *outgoing = outgoing_create(kind, (struct span){0});
    outgoing->task = task;
    return outgoing;
}

struct outgoing *outgoing_for_output(struct task *task, struct span body)
{
    struct outgoing *outgoing = outgoing_create(OUTGOING_OUTPUT, body);
    outgoing->target = share_feed(task);
    outgoing->target->queued_bytes += outgoing_size(outgoing);
    return outgoing;
}

struct outgoing *outgoing_for_alert(const char *routing_key, struct span body)
{
    struct outgoing *outgoing = outgoing_create(OUTGOING_ALERT, body);
    struct span key = utf8_head(span_of(routing_key), NAME_SIZE - 1);
    outgoing->routing_key = must_alloc(key.len + 1);
    memcpy(outgoing->routing_key, key.data, key.len);
    return outgoing;
}

struct outgoing *outgoing_for_peer(const struct task *task, const char *reply_to)
{
    const struct delivery *delivery = &task->delivery;
    struct outgoing *outgoing = outgoing_create(OUTGOING_FOR_PEER, delivery->message);
    struct forwarding *to = outgoing->forwarding = must_alloc(sizeof *to);
    text_format(to->worker, sizeof to->worker, "%s", delivery->peer);
    text_format(to->tenant, sizeof to->tenant, "%s", delivery->job.tenant);
    text_format(to->id, sizeof to->id, "%s", delivery->job.id);
    text_format(to->reply_to, sizeof to->reply_to, "%s", reply_to);
    const char lane[] = {task->lane == LANE_BULK ? BULK_MARK : '\0', '\0'};
    text_format(to->serial.bytes, sizeof to->serial.bytes, "%lld%s%c%lld",
                (long long)delivery->serial, lane, SESSION_MARK, (long long)delivery->session_run);
    to->serial.len = (uint8_t)strlen(to->serial.bytes);
    to->serial.present = true;
    return outgoing;
}

void outgoing_free(struct outgoing *outgoing)
{
    free(outgoing->forwarding);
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

/* `own` names the queue or exchange of sandq's that serves the letter's kind. */
static struct publication publication_of(const struct outgoing *outgoing, const char *own)
{
    const struct task *task = outgoing->task;
    struct span body = {outgoing->body, outgoing->body_len};
    const struct forwarding *to = outgoing->forwarding;
    /* The body must stay as it came, so the verified tenant travels as the type. */
    if (to)
        return (struct publication){own,
                                    to->worker,
                                    body,
                                    .type = to->tenant,
                                    .reply_to = to->reply_to,
                                    .message_id = to->id,
                                    .correlation_id = &to->serial,
                                    .transient = true};
    if (outgoing->kind == OUTGOING_ALERT)
        return (struct publication){own, outgoing->routing_key, body, .type = "alert"};
    if (outgoing->kind == OUTGOING_OUTPUT)
        return (struct publication){
            .routing_key = outgoing->target->reply_to,
            .body = body,
            .type = "output",
            .message_id = outgoing->target->id,
            .correlation_id = &outgoing->target->correlation_id,
            .transient = true,
        };
    bool dead = outgoing->kind == OUTGOING_DEAD;
    return (struct publication){
        .routing_key = task_has_reply_address(task) && !dead ? task->message.reply_to : own,
        .body = dead ? task->delivery.message : buf_span(&task->delivery.reply),
        .type = dead ? NULL : "result",
        .reply_to = dead ? task->message.reply_to : NULL,
        .message_id = task->delivery.job.id,
        .correlation_id = &task->message.correlation_id,
        .anonymous = dead,
    };
}

bool outgoing_publish(struct outgoing *outgoing, struct broker *broker, const struct config *config,
                      struct error *err)
{
    static const enum destination places[] = {
        [OUTGOING_RESULT] = QUEUE_RESULTS,
        [OUTGOING_DEAD] = QUEUE_DEAD,
        [OUTGOING_ALERT] = EXCHANGE_ALERTS,
        [OUTGOING_FOR_PEER] = EXCHANGE_WORKERS,
    };
    struct destination_name own = topology_name(config, places[outgoing->kind]);
    struct publication publication = publication_of(outgoing, own.text);
    return broker_publish(broker, &publication, &outgoing->number, err);
}
