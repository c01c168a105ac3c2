#include "broker/topology.h"

#include <stdatomic.h>
#include <string.h>

#include "broker/connection.h"
#include "common/log.h"

/* A queue cannot be declared again with other arguments, so none of these may ever change.
 * Operators can lower the bounds with a policy. */
#define KEPT_BYTES (INT64_C(1) << 30)
#define WAITING_PIECES_BYTES (INT64_C(2) << 30)
#define KEPT_MS (INT64_C(14) * 24 * 3600 * 1000)
/* RabbitMQ 4 drops a message after 20 deliveries unless told otherwise. Its value for no limit is
 * -1, on which 3.10 drops a message after one. */
#define KEPT_DELIVERIES INT32_MAX

struct destination_name topology_name(const struct config *config, enum destination destination)
{
    static const char *const endings[] = {
        [QUEUE_JOBS] = "jobs",          [QUEUE_BULK] = "jobs.bulk",
        [QUEUE_RESULTS] = "results",    [QUEUE_DEAD] = "dead",
        [EXCHANGE_CONTROL] = "control", [EXCHANGE_ALERTS] = "alerts",
        [EXCHANGE_WORKERS] = "workers", [QUEUE_BLOBS] = "blobs",
    };
    struct destination_name name;
    const char *prefix = config->queue.prefix;
    if (endings[destination])
        text_format(name.text, sizeof name.text, "%s.%s", prefix, endings[destination]);
    else
        text_format(name.text, sizeof name.text, "%s.jobs.overflow.%u", prefix,
                    destination - QUEUE_OVERFLOW);
    return name;
}

struct destination_name topology_overflow_name(const struct config *config, size_t number)
{
    return topology_name(config, (enum destination)(QUEUE_OVERFLOW + number));
}

bool topology_owns_queue(const struct config *config, const char *name)
{
    if (!starts_with(name, config->queue.prefix))
        return false;
    for (enum destination queue = QUEUE_JOBS; queue < QUEUE_COUNT; queue++)
        if (strcmp(topology_name(config, queue).text, name) == 0)
            return true;
    return false;
}

static bool declare_queue(struct broker *broker, enum destination queue, amqp_table_t arguments,
                          struct error *err)
{
    struct destination_name name = topology_name(broker->config, queue);
    amqp_queue_declare(broker->state, CHANNEL, amqp_cstring_bytes(name.text), false, true, false,
                       false, arguments);
    if (broker_check_reply(broker, err))
        return true;
    if (err->code == ERR_CONFLICT)
        error_suffix(err, ". Delete that queue, or choose another SANDQ_QUEUE_PREFIX");
    return error_wrap(err, "cannot declare %s", name.text);
}

static bool declare_exchange(struct broker *broker, enum destination exchange, const char *type,
                             struct error *err)
{
    struct destination_name name = topology_name(broker->config, exchange);
    amqp_exchange_declare(broker->state, CHANNEL, amqp_cstring_bytes(name.text),
                          amqp_cstring_bytes(type), false, true, false, false, amqp_empty_table);
    if (!broker_check_reply(broker, err))
        return error_wrap(err, "cannot declare %s", name.text);
    return true;
}

/* A full queue refuses a message, which the worker can count, rather than drop an older one. */
static bool declare_kept_queue(struct broker *broker, enum destination queue, struct error *err)
{
    enum { ARGUMENTS_AT_FIRST_RELEASE = 3 };
    amqp_table_entry_t arguments[] = {
        table_entry_text("x-queue-type", "quorum"),
        table_entry_number("x-max-length-bytes", KEPT_BYTES),
        table_entry_number("x-message-ttl", KEPT_MS),
        table_entry_text("x-overflow", "reject-publish"),
        table_entry_number("x-delivery-limit", KEPT_DELIVERIES),
    };
    struct error refusal = {0};
    if (declare_queue(broker, queue, TABLE_OF(arguments), &refusal))
        return true;
    if (refusal.code != ERR_CONFLICT) {
        *err = refusal;
        return false;
    }
    amqp_table_t first_arguments = {.num_entries = ARGUMENTS_AT_FIRST_RELEASE,
                                    .entries = arguments};
    if (!broker_reopen_channel(broker, err) || !declare_queue(broker, queue, first_arguments, err))
        return false;
    static atomic_bool warned[QUEUE_COUNT];
    if (!atomic_exchange(&warned[queue], true))
        log_warn("%s was declared by an earlier version, and can drop messages unseen unless a "
                 "policy prevents it: see \"Queues from an earlier version\" in docs/delivery.md",
                 topology_name(broker->config, queue).text);
    return true;
}

static bool declare_overflow(struct broker *broker, amqp_table_t arguments, struct error *err)
{
    for (enum destination queue = QUEUE_OVERFLOW; queue < QUEUE_COUNT; queue++)
        if (!declare_queue(broker, queue, arguments, err))
            return false;
    return true;
}

/* A piece is worth nothing without its sender, who is waiting, so none goes to the dead queue. */
static bool declare_blobs_queue(struct broker *broker, struct error *err)
{
    amqp_table_entry_t arguments[] = {
        table_entry_text("x-queue-type", "quorum"),
        table_entry_number("x-max-length-bytes", WAITING_PIECES_BYTES),
        table_entry_text("x-overflow", "reject-publish"),
        table_entry_number("x-delivery-limit", BROKER_DELIVERY_LIMIT),
    };
    return declare_queue(broker, QUEUE_BLOBS, TABLE_OF(arguments), err);
}

bool topology_declare(struct broker *broker, struct error *err)
{
    struct destination_name dead = topology_name(broker->config, QUEUE_DEAD);
    amqp_table_entry_t lane[] = {
        table_entry_text("x-queue-type", "quorum"),
        table_entry_number("x-delivery-limit", BROKER_DELIVERY_LIMIT),
        table_entry_text("x-dead-letter-exchange", ""),
        table_entry_text("x-dead-letter-routing-key", dead.text),
        table_entry_text("x-dead-letter-strategy", "at-least-once"),
        table_entry_text("x-overflow", "reject-publish"),
    };
    return declare_kept_queue(broker, QUEUE_DEAD, err) &&
           declare_kept_queue(broker, QUEUE_RESULTS, err) && declare_blobs_queue(broker, err) &&
           declare_exchange(broker, EXCHANGE_CONTROL, "fanout", err) &&
           declare_exchange(broker, EXCHANGE_ALERTS, "topic", err) &&
           declare_exchange(broker, EXCHANGE_WORKERS, "direct", err) &&
           declare_overflow(broker, TABLE_OF(lane), err) &&
           declare_queue(broker, QUEUE_BULK, TABLE_OF(lane), err) &&
           declare_queue(broker, QUEUE_JOBS, TABLE_OF(lane), err);
}

bool topology_declare_private(struct broker *broker, const char *exchange,
                              char name[BROKER_NAME_SIZE], struct error *err)
{
    const amqp_queue_declare_ok_t *declared = amqp_queue_declare(
        broker->state, CHANNEL, amqp_empty_bytes, false, false, true, false, amqp_empty_table);
    if (!broker_check_reply(broker, err))
        return false;
    copy_short_string(name, declared->queue);
    if (exchange)
        amqp_queue_bind(broker->state, CHANNEL, amqp_cstring_bytes(name),
                        amqp_cstring_bytes(exchange), amqp_empty_bytes, amqp_empty_table);
    return broker_check_reply(broker, err);
}

bool topology_bind(struct broker *broker, const char *queue, enum destination exchange,
                   const char *routing_key, struct error *err)
{
    struct destination_name name = topology_name(broker->config, exchange);
    amqp_queue_bind(broker->state, CHANNEL, amqp_cstring_bytes(queue),
                    amqp_cstring_bytes(name.text), amqp_cstring_bytes(routing_key),
                    amqp_empty_table);
    return broker_check_reply(broker, err);
}

bool topology_read_depth(struct broker *broker, enum destination queue, struct queue_depth *depth,
                         struct error *err)
{
    struct destination_name name = topology_name(broker->config, queue);
    const amqp_queue_declare_ok_t *found =
        amqp_queue_declare(broker->state, CHANNEL, amqp_cstring_bytes(name.text), true, false,
                           false, false, amqp_empty_table);
    if (!broker_check_reply(broker, err)) {
        if (err->code == ERR_NOT_FOUND)
            topology_report_missing(name.text, err);
        return false;
    }
    *depth =
        (struct queue_depth){.messages = found->message_count, .consumers = found->consumer_count};
    return true;
}

bool topology_count_overflow(struct broker *broker, uint32_t *jobs, struct error *err)
{
    *jobs = 0;
    for (enum destination queue = QUEUE_OVERFLOW; queue < QUEUE_COUNT; queue++) {
        struct queue_depth depth = {0};
        if (!topology_read_depth(broker, queue, &depth, err) &&
            (err->code != ERR_NOT_FOUND || !broker_reopen_channel(broker, err)))
            return false;
        *jobs += depth.messages;
    }
    return true;
}

bool topology_report_missing(const char *queue, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND,
                     "the broker has no queue %s: start `sandq worker`, which declares it, or "
                     "correct SANDQ_QUEUE_PREFIX",
                     queue);
}

bool topology_read_depths(const struct config *config, const char *role,
                          struct queue_depths *depths, struct error *err)
{
    *depths = (struct queue_depths){0};
    struct broker *broker = broker_connect(config, role, err);
    bool ok = broker;
    for (enum destination queue = QUEUE_JOBS; ok && queue < QUEUE_OVERFLOW; queue++)
        ok = topology_read_depth(broker, queue, &depths->of[queue], err);
    ok = ok && topology_count_overflow(broker, &depths->overflow, err);
    depths->of[QUEUE_JOBS].messages += depths->overflow;
    broker_close(broker);
    return ok;
}

const char *topology_short_name(enum destination queue)
{
    static const char *const names[] = {"jobs", "bulk", "results", "dead", "blobs"};
    _Static_assert(ARRAY_LEN(names) == QUEUE_OVERFLOW, "each queue needs a name");
    return names[queue];
}
