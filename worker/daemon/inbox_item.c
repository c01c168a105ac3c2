#include "daemon/inbox_item.h"

#include <stdlib.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/thread.h"

struct inbox_item *inbox_item_create(const struct broker_message *message, int64_t serial,
                                     const struct config *config)
{
    struct inbox_item *item = must_alloc(sizeof *item);
    *item = (struct inbox_item){.message = *message, .stage_began_us = clock_us()};
    item->delivery = (struct delivery){
        .message = buf_span(&item->message.body),
        .message_size = item->message.size,
        .message_id = item->message.message_id,
        .sender = item->message.user_id,
        .replies_to_own_queue = topology_owns_queue(config, item->message.reply_to),
        .redeliveries = item->message.redeliveries,
        .serial = serial,
        .deadline_ms = clock_ms() + (int64_t)config->worker.delivery_timeout_s * 1000,
        .cancel_fd = wakeup_create(),
    };
    return item;
}

void inbox_item_free(struct inbox_item *item)
{
    fd_release(&item->delivery.cancel_fd);
    output_target_release(item->target);
    delivery_free(&item->delivery);
    buf_free(&item->forward.answer);
    buf_free(&item->message.body);
    free(item);
}

bool inbox_item_has_reply_address(const struct inbox_item *item)
{
    return *item->message.reply_to && !item->delivery.replies_to_own_queue;
}

struct output_target *inbox_item_share_target(struct inbox_item *item)
{
    if (!item->target) {
        struct output_target *target = must_alloc(sizeof *target);
        *target =
            (struct output_target){.users = 1, .correlation_id = item->message.correlation_id};
        text_format(target->reply_to, sizeof target->reply_to, "%s", item->message.reply_to);
        text_format(target->id, sizeof target->id, "%s", item->delivery.job.id);
        item->target = target;
    }
    item->target->users++;
    return item->target;
}

void output_target_release(struct output_target *target)
{
    if (!target)
        return;
    if (--target->users == 0)
        free(target);
}
