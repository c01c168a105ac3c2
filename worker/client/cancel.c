#include "client/cancel.h"

#include <string.h>

#include "broker/topology.h"
#include "common/log.h"
#include "db/audit_write.h"

static bool write_tombstone(struct db *db, struct cancellation *cancellation, struct error *err)
{
    if (!audit_cancel(db, cancellation->request.tenant, cancellation->request.id,
                      cancellation->status, err))
        return false;
    if (!*cancellation->status)
        cancellation->state = CANCEL_NOT_STARTED;
    else if (strcmp(cancellation->status, "running") == 0)
        cancellation->state = CANCEL_RUNNING;
    else
        cancellation->state = CANCEL_FINISHED;
    return true;
}

bool cancel_publish(struct broker *broker, const struct config *config,
                    const struct cancel_request *request, struct error *err)
{
    AUTO_BUF struct buf body = {.max = 8 * KIB};
    cancel_request_encode(request, &body);
    struct destination_name exchange = topology_name(config, EXCHANGE_CONTROL);
    struct publication publication = {
        .exchange = exchange.text, .routing_key = "", .body = buf_span(&body)};
    uint64_t number = 0;
    return broker_publish(broker, &publication, &number, err);
}

/* A job that had not started is announced too: its claim may have been under way. */
void cancel_broadcast(const struct config *config, const struct cancellation *cancellations,
                      size_t count)
{
    struct error err = {0};
    struct broker *broker = NULL;
    bool ok = true;
    for (const struct cancellation *cancellation = cancellations;
         ok && cancellation < cancellations + count; cancellation++) {
        if (cancellation->state != CANCEL_NOT_STARTED && cancellation->state != CANCEL_RUNNING)
            continue;
        broker = broker ?: broker_connect(config, "sandq cancel", &err);
        ok = broker && cancel_publish(broker, config, &cancellation->request, &err);
    }
    broker_close(broker);
    if (!ok)
        log_warn("%s; workers will find the cancellation in the database", err.message);
}

bool cancel_record(const struct config *config, struct cancellation *cancellations, size_t count,
                   struct error *err)
{
    for (size_t i = 0; i < count; i++)
        cancellations[i].state = CANCEL_FAILED;
    struct db *db = db_connect(config->database.url, err);
    bool ok = db;
    for (size_t i = 0; ok && i < count; i++)
        ok = write_tombstone(db, &cancellations[i], err);
    db_close(db);
    return ok;
}

bool cancel_jobs(const struct config *config, struct cancellation *cancellations, size_t count,
                 struct error *err)
{
    bool ok = cancel_record(config, cancellations, count, err);
    cancel_broadcast(config, cancellations, count);
    return ok;
}
