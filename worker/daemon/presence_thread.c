#include "daemon/presence_thread.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "db/audit_write.h"
#include "db/presence.h"
#include "job/cancel_request.h"

enum { HEARTBEAT_MS = 1000, STOP_CHECK_MS = 200, QUERY_TIMEOUT_MS = 10000 };

struct presence_thread {
    const struct worker_state *worker;
    struct db_pool *db_pool; /* The slots' connections. */
    struct pool *pool;
    struct db *db;      /* Holds the lock. NULL while there is no connection. */
    struct error cause; /* Of the outage, if there is one. */
};

static void disconnect(struct presence_thread *thread)
{
    db_close(thread->db);
    thread->db = NULL;
}

static bool ensure_lock(struct presence_thread *thread, struct error *err)
{
    const struct worker_state *worker = thread->worker;
    if (thread->db)
        return true;
    const char *url = worker->config->database.url;
    thread->db = db_connect_to_write(url, err);
    if (thread->db) {
        db_set_timeout(thread->db, QUERY_TIMEOUT_MS);
        if (db_check_own_session(thread->db, url, err) &&
            presence_take_lock(thread->db, worker->name, worker->config->worker.lease_s, err))
            return true;
    }
    disconnect(thread);
    /* The slots may have taken the last connection that the server allows. */
    db_pool_close_idle(thread->db_pool);
    return false;
}

/* A claim can outlive its delivery, when the database commits it after the worker has stopped
 * waiting. Nobody else may end it while this worker lives. */
static bool review_claim(void *inbox, int64_t serial, bool cancelled)
{
    if (cancelled)
        inbox_cancel(inbox, serial);
    return inbox_holds(inbox, serial);
}

static bool heartbeat(struct presence_thread *thread, struct error *err)
{
    const struct worker_state *worker = thread->worker;
    struct presence presence = {
        .name = worker->name,
        .queue_prefix = worker->config->queue.prefix,
        .state = worker_state_name(worker),
        .slots = worker->config->worker.concurrency,
        .busy_slots = inbox_stats(worker->inbox).busy_slots,
        .containers = pool_stats(thread->pool).containers,
    };
    return ensure_lock(thread, err) && presence_report(thread->db, &presence, err) &&
           presence_review_claims(thread->db, worker->name, review_claim, worker->inbox, err);
}

struct presence_thread *presence_thread_open(const struct worker_state *worker,
                                             struct db_pool *db_pool, struct pool *pool,
                                             struct error *err)
{
    struct presence_thread *thread = must_alloc(sizeof *thread);
    *thread = (struct presence_thread){.worker = worker, .db_pool = db_pool, .pool = pool};
    if (heartbeat(thread, err))
        return thread;
    presence_thread_close(thread);
    return NULL;
}

void presence_thread_close(struct presence_thread *thread)
{
    struct error err = {0};
    if (!thread)
        return;
    if (thread->db && !presence_remove_own(thread->db, thread->worker->name, &err))
        log_warn("cannot remove this worker from the database: %s", err.message);
    disconnect(thread);
    free(thread);
}

/* Returns false if the database is away. */
static bool record_cancel(struct presence_thread *thread, const struct cancel_request *request)
{
    struct error err = {0};
    char status[32];
    if (!thread->db)
        return false;
    if (audit_cancel(thread->db, request->tenant, request->id, status, &err))
        return true;
    return err.code != ERR_UNAVAILABLE;
}

/* Every worker records the request, since its sender may have no way to the database. */
static void apply_cancel(struct presence_thread *thread, struct inbox_item *item)
{
    const struct worker_state *worker = thread->worker;
    AUTO_ARENA struct arena arena = {0};
    struct cancel_request request;
    struct error err = {0};
    if (!cancel_request_decode(item->delivery.message, &request, &arena, &err) ||
        !access_verify_tenant(&worker->config->access, item->message.user_id, request.tenant,
                              &request.tenant, &err)) {
        log_warn("ignored a control message: %s", err.message);
        inbox_finish(worker->inbox, item);
    } else if (record_cancel(thread, &request)) {
        inbox_finish(worker->inbox, item);
    } else {
        inbox_put_back(worker->inbox, item, true);
    }
}

/* An outage often starts as a lost connection, and shows its real cause only at the next one. */
static void log_new_cause(struct presence_thread *thread, const struct error *err, bool alive)
{
    if (!alive && thread->cause.code && strcmp(err->message, thread->cause.message) != 0)
        log_warn("jobs still wait: %s", err->message);
    thread->cause = alive ? (struct error){0} : *err;
}

void *presence_thread_run(void *argument)
{
    struct presence_thread *thread = argument;
    struct inbox *inbox = thread->worker->inbox;
    int64_t next_heartbeat_ms = clock_ms() + STOP_CHECK_MS;
    int64_t pause_ms = 0;
    while (!worker_is_stopping(thread->worker)) {
        struct inbox_item *item =
            inbox_take_control(inbox, MIN(next_heartbeat_ms, clock_ms() + STOP_CHECK_MS));
        if (item)
            apply_cancel(thread, item);
        /* A heartbeat is what stops a cancelled job, so one follows each request at once. */
        bool cancel_recorded = item && thread->db;
        if (!cancel_recorded && clock_ms() < next_heartbeat_ms)
            continue;
        struct error err = {0};
        bool alive = heartbeat(thread, &err);
        if (thread->db && db_is_broken(thread->db))
            disconnect(thread);
        inbox_set_outage(inbox, OUTAGE_DATABASE, alive ? NULL : &err);
        log_new_cause(thread, &err, alive);
        pause_ms = alive ? 0 : clock_backoff_ms(pause_ms);
        next_heartbeat_ms = clock_ms() + (alive ? HEARTBEAT_MS : MIN(pause_ms, HEARTBEAT_MS));
    }
    return NULL;
}
