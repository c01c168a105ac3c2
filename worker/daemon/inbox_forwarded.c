/* The inbox's part in the steps that pass between workers. */
#include "daemon/inbox_parts.h"

#include <string.h>

#include "common/clock.h"
#include "common/thread.h"

static void adopt_answer(struct inbox_item *item)
{
    buf_free(&item->delivery.reply);
    item->delivery.reply = item->forward.answer;
    item->forward.answer = (struct buf){0};
    item->state = ITEM_REPLYING;
}

bool inbox_await_peer(struct inbox *inbox, struct inbox_item *item, bool waits)
{
    HOLD(&inbox->mutex);
    if (item->forward.answer.len) {
        adopt_answer(item);
        return true;
    }
    inbox_requeue(inbox, item, true, waits);
    /* Each attempt asks the database whether the peer lives, and many such reads may be here. */
    if (item->is_waiting_read && waits && !inbox->draining)
        item->not_before_ms = clock_ms() + LONGEST_SLEEP_MS;
    return false;
}

static struct inbox_item *find_unanswered(const struct inbox *inbox, int64_t serial)
{
    struct inbox_item *item = inbox_find(inbox, serial);
    if (!item || !item->forward.sent)
        return NULL;
    return item->state == ITEM_QUEUED || item->state == ITEM_RUNNING ? item : NULL;
}

struct inbox_item *inbox_accept_peer_answer(struct inbox *inbox, int64_t serial, struct buf *answer)
{
    HOLD(&inbox->mutex);
    struct inbox_item *item = find_unanswered(inbox, serial);
    if (!item || item->forward.answer.len || answer->len == 0)
        return NULL;
    item->forward.answer = *answer;
    *answer = (struct buf){0};
    if (item->state == ITEM_RUNNING)
        return NULL; /* Its slot finds the answer in inbox_await_peer. */
    adopt_answer(item);
    return item;
}

bool inbox_has_copy(struct inbox *inbox, const struct broker_message *message)
{
    const struct correlation_id *wanted = &message->correlation_id;
    HOLD(&inbox->mutex);
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->state.items, link) {
        const struct correlation_id *own = &item->message.correlation_id;
        if (item->from_peer && strcmp(item->message.reply_to, message->reply_to) == 0 &&
            own->len == wanted->len && memcmp(own->bytes, wanted->bytes, own->len) == 0)
            return true;
    }
    return false;
}

void inbox_visit_forwarded(struct inbox *inbox, int64_t serial,
                           void (*visit)(struct inbox_item *item, void *context), void *context)
{
    HOLD(&inbox->mutex);
    struct inbox_item *item = find_unanswered(inbox, serial);
    if (item)
        visit(item, context);
}
