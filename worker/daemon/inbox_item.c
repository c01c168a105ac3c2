#include "daemon/inbox_item.h"

#include <stdlib.h>
#include <string.h>

#include "blob/blob_request.h"
#include "broker/topology.h"
#include "common/clock.h"
#include "common/thread.h"
#include "job/field_reader.h"

struct inbox_item *inbox_item_create(const struct broker_message *message, int64_t serial,
                                     const struct config *config)
{
    struct inbox_item *item = must_alloc(sizeof *item);
    *item = (struct inbox_item){
        .message = *message, .stage_began_us = clock_us(), .first_seen_ms = clock_ms()};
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

/* Every worker must get the same number, and no sender may find a name with another's. */
static uint64_t hash_name(const char *name)
{
    uint8_t digest[SHA256_SIZE];
    struct sha256 *hash = sha256_begin();
    sha256_add(hash, name, strlen(name));
    sha256_end(hash, digest);
    uint64_t number = 0;
    for (size_t i = 0; i < sizeof number; i++)
        number = number << 8 | digest[i];
    return number;
}

/* The decoder refuses a message that gives either field twice. */
static void identify_step(struct inbox_item *item, const struct field_reader *reader,
                          struct span object)
{
    const char *name = "";
    enum op op = OP_RUN;
    item->is_side_step = field_name(reader, json_get(object, "op"), &name) && op_parse(name, &op) &&
                         op_is_side_step(op);
    item->is_waiting_read = op == OP_PROCESS_READ && json_number(json_get(object, "wait_ms")) > 0;
    item->op = op;
    item->session_hash =
        hash_name(json_string(json_get(object, "session"), reader->arena).data ?: "");
}

/* A job that will be refused counts against the tenant under which that is audited. */
void inbox_item_identify(struct inbox_item *item, const struct access_config *access)
{
    const struct delivery *delivery = &item->delivery;
    AUTO_ARENA struct arena arena = {0};
    struct error ignored = {0};
    struct field_reader reader = {.arena = &arena, .err = &ignored};
    struct span object = {0};
    const char *named = NULL;
    bool is_object =
        json_check(delivery->message, &object, &ignored) && json_type_of(object) == JSON_OBJECT;
    if (is_object && field_name(&reader, json_get(object, "tenant"), &named))
        item->is_step = json_type_of(json_get(object, "session")) != JSON_NULL;
    /* One that is sent among the jobs is answered too, so that its bytes stay out of the audit. */
    item->is_blob_request = is_object && !item->from_peer && blob_request_is_one(object);
    const char *tenant = delivery->vouched_tenant;
    if (!tenant && !access_verify_tenant(access, delivery->sender, named, &tenant, &ignored))
        item->is_step = false;
    if (item->is_step)
        identify_step(item, &reader, object);
    text_format(item->tenant, sizeof item->tenant, "%s", tenant);
    item->tenant_hash = hash_name(item->tenant);
    if (!item->fetched)
        item->overflow_queue = inbox_item_tenants_queue(item);
}

size_t inbox_item_tenants_queue(const struct inbox_item *item)
{
    return item->tenant_hash % OVERFLOW_QUEUES;
}

bool inbox_item_leads_backlog(const struct inbox_item *item)
{
    return item->fetched || item->overtaken;
}

bool inbox_item_is_suspect(const struct inbox_item *item)
{
    return item->delivery.redeliveries >= SUSPECT_REDELIVERIES;
}

bool inbox_item_is_open_step(const struct inbox_item *item)
{
    return item->is_step && item->started && !item->handed_back;
}

void inbox_item_keep_id(struct inbox_item *item)
{
    const struct delivery *delivery = &item->delivery;
    /* One that came twice may also have run under another id. */
    if (delivery->decoded && !delivery->redeliveries && !delivery_has_senders_id(delivery))
        text_format(item->message.message_id, sizeof item->message.message_id, "%s",
                    delivery->job.id);
}

bool inbox_item_is_done(const struct inbox_item *item)
{
    return item->state == ITEM_DONE || item->state == ITEM_MOVED;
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
