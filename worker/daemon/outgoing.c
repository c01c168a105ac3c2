#include "daemon/outgoing.h"

#include <stdlib.h>
#include <string.h>

#include "broker/topology.h"
#include "common/utf8.h"

bool task_has_reply_address(const struct task *task)
{
    return *task->message.reply_to && !task->ticket.replies_to_own_queue;
}

const char *letter_reply_address(const struct letter *letter)
{
    if (letter->kind == LETTER_OUTPUT)
        return letter->feed->reply_to;
    if (letter->kind == LETTER_RESULT && task_has_reply_address(letter->task))
        return letter->task->message.reply_to;
    return "";
}

static struct feed *share_feed(struct task *task)
{
    if (!task->feed) {
        struct feed *feed = must_alloc(sizeof *feed);
        *feed = (struct feed){.users = 1, .correlation_id = task->message.correlation_id};
        text_format(feed->reply_to, sizeof feed->reply_to, "%s", task->message.reply_to);
        text_format(feed->id, sizeof feed->id, "%s", task->ticket.job.id);
        task->feed = feed;
    }
    task->feed->users++;
    return task->feed;
}

void feed_release(struct feed *feed)
{
    if (feed && --feed->users == 0)
        free(feed);
}

static struct letter *letter_create(enum letter_kind kind, struct span body)
{
    struct letter *letter = must_alloc(sizeof *letter + body.len);
    letter->kind = kind;
    letter->body_len = body.len;
    if (body.len)
        memcpy(letter->body, body.data, body.len);
    return letter;
}

struct letter *letter_for_task(struct task *task, enum letter_kind kind)
{
    struct letter *letter = letter_create(kind, (struct span){0});
    letter->task = task;
    return letter;
}

struct letter *letter_for_output(struct task *task, struct span body)
{
    struct letter *letter = letter_create(LETTER_OUTPUT, body);
    letter->feed = share_feed(task);
    letter->feed->queued_bytes += letter_size(letter);
    return letter;
}

struct letter *letter_for_alert(const char *routing_key, struct span body)
{
    struct letter *letter = letter_create(LETTER_ALERT, body);
    struct span key = utf8_head(span_of(routing_key), NAME_SIZE - 1);
    letter->routing_key = must_alloc(key.len + 1);
    memcpy(letter->routing_key, key.data, key.len);
    return letter;
}

struct letter *letter_for_peer(const struct task *task, const char *reply_to)
{
    const struct ticket *ticket = &task->ticket;
    struct letter *letter = letter_create(LETTER_FOR_PEER, ticket->message);
    struct forwarding *to = letter->forwarding = must_alloc(sizeof *to);
    text_format(to->worker, sizeof to->worker, "%s", ticket->peer);
    text_format(to->tenant, sizeof to->tenant, "%s", ticket->job.tenant);
    text_format(to->id, sizeof to->id, "%s", ticket->job.id);
    text_format(to->reply_to, sizeof to->reply_to, "%s", reply_to);
    const char lane[] = {task->lane == LANE_BULK ? BULK_MARK : '\0', '\0'};
    text_format(to->serial.bytes, sizeof to->serial.bytes, "%lld%s%c%lld",
                (long long)ticket->serial, lane, SESSION_MARK, (long long)ticket->meant_session);
    to->serial.len = (uint8_t)strlen(to->serial.bytes);
    to->serial.present = true;
    return letter;
}

void letter_free(struct letter *letter)
{
    free(letter->forwarding);
    if (letter->feed)
        letter->feed->queued_bytes -= letter_size(letter);
    feed_release(letter->feed);
    free(letter->routing_key);
    free(letter);
}

size_t letter_size(const struct letter *letter)
{
    return sizeof *letter + letter->body_len;
}

/* `own` names the queue or exchange of sandq's that serves the letter's kind. */
static struct publication publication_of(const struct letter *letter, const char *own)
{
    const struct task *task = letter->task;
    struct span body = {letter->body, letter->body_len};
    const struct forwarding *to = letter->forwarding;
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
    if (letter->kind == LETTER_ALERT)
        return (struct publication){own, letter->routing_key, body, .type = "alert"};
    if (letter->kind == LETTER_OUTPUT)
        return (struct publication){
            .routing_key = letter->feed->reply_to,
            .body = body,
            .type = "output",
            .message_id = letter->feed->id,
            .correlation_id = &letter->feed->correlation_id,
            .transient = true,
        };
    bool dead = letter->kind == LETTER_DEAD;
    return (struct publication){
        .routing_key = task_has_reply_address(task) && !dead ? task->message.reply_to : own,
        .body = dead ? task->ticket.message : buf_span(&task->ticket.reply),
        .type = dead ? NULL : "result",
        .reply_to = dead ? task->message.reply_to : NULL,
        .message_id = task->ticket.job.id,
        .correlation_id = &task->message.correlation_id,
        .anonymous = dead,
    };
}

bool letter_publish(struct letter *letter, struct broker *broker, const struct config *config,
                    struct error *err)
{
    static const enum place places[] = {
        [LETTER_RESULT] = QUEUE_RESULTS,
        [LETTER_DEAD] = QUEUE_DEAD,
        [LETTER_ALERT] = EXCHANGE_ALERTS,
        [LETTER_FOR_PEER] = EXCHANGE_WORKERS,
    };
    struct place_name own = topology_name(config, places[letter->kind]);
    struct publication publication = publication_of(letter, own.text);
    return broker_publish(broker, &publication, &letter->number, err);
}
