#include "daemon/presence_thread.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "db/claims.h"
#include "db/presence.h"
#include "job/control.h"

enum { BEAT_MS = 1000, STOP_CHECK_MS = 200, QUERY_TIMEOUT_MS = 10000 };

struct keeper {
    struct worker *worker;
    struct db *db;
    struct error cause; /* Of the outage, if there is one. */
};

static void disconnect(struct keeper *keeper)
{
    db_close(keeper->db);
    keeper->db = NULL;
}

static bool hold_lock(struct keeper *keeper, struct error *err)
{
    const struct worker *worker = keeper->worker;
    if (keeper->db)
        return true;
    const char *url = worker->config->database.url;
    keeper->db = db_connect_to_write(url, err);
    if (keeper->db) {
        db_set_timeout(keeper->db, QUERY_TIMEOUT_MS);
        if (db_check_own_session(keeper->db, url, err) &&
            presence_enter(keeper->db, worker->name, worker->config->worker.lease_s, err))
            return true;
    }
    disconnect(keeper);
    /* The slots may have taken the last connection that the server allows. */
    db_pool_close_idle(worker->pipeline.db);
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

static bool beat(struct keeper *keeper, struct error *err)
{
    struct worker *worker = keeper->worker;
    struct presence presence = {
        .name = worker->name,
        .queue_prefix = worker->config->queue.prefix,
        .state = worker_state(worker),
        .slots = worker->config->worker.concurrency,
        .busy_slots = inbox_census(worker->inbox).running,
        .containers = pool_stats(worker->pipeline.runner.pool).containers,
    };
    return hold_lock(keeper, err) && presence_report(keeper->db, &presence, err) &&
           presence_review_claims(keeper->db, worker->name, review_claim, worker->inbox, err);
}

struct keeper *keeper_open(struct worker *worker, struct error *err)
{
    struct keeper *keeper = must_alloc(sizeof *keeper);
    keeper->worker = worker;
    if (beat(keeper, err))
        return keeper;
    keeper_close(keeper);
    return NULL;
}

void keeper_close(struct keeper *keeper)
{
    struct error err = {0};
    if (!keeper)
        return;
    if (keeper->db && !presence_leave(keeper->db, keeper->worker->name, &err))
        log_warn("cannot sign off: %s", err.message);
    disconnect(keeper);
    free(keeper);
}

/* Every worker notes the request, since its sender may have no way to the database. */
static void obey(struct keeper *keeper, struct task *task)
{
    AUTO_ARENA struct arena arena = {0};
    struct cancel_request request;
    struct error err = {0};
    char state[32];
    if (!control_decode(task->ticket.message, &request, &arena, &err) ||
        !access_verify_tenant(&keeper->worker->config->access, task->message.user_id,
                              request.tenant, &request.tenant, &err)) {
        log_warn("ignored a control message: %s", err.message);
    } else if (!keeper->db || (!audit_cancel(keeper->db, request.tenant, request.id, state, &err) &&
                               err.code == ERR_UNAVAILABLE)) {
        inbox_put_back(keeper->worker->inbox, task, true);
        return;
    }
    inbox_finish(keeper->worker->inbox, task);
}

/* An outage often starts as a lost connection, and shows its real cause only at the next one. */
static void log_new_cause(struct keeper *keeper, const struct error *err, bool alive)
{
    if (!alive && keeper->cause.code && strcmp(err->message, keeper->cause.message) != 0)
        log_warn("jobs still wait: %s", err->message);
    keeper->cause = alive ? (struct error){0} : *err;
}

void *keeper_thread(void *argument)
{
    struct keeper *keeper = argument;
    struct inbox *inbox = keeper->worker->inbox;
    int64_t next_beat_ms = clock_ms() + STOP_CHECK_MS;
    for (int64_t pause_ms = 0; !worker_is_stopping(keeper->worker);) {
        struct task *task =
            inbox_take_control(inbox, MIN(next_beat_ms, clock_ms() + STOP_CHECK_MS));
        if (task)
            obey(keeper, task);
        if (!(task && keeper->db) && clock_ms() < next_beat_ms)
            continue;
        struct error err = {0};
        bool alive = beat(keeper, &err);
        if (keeper->db && db_is_broken(keeper->db))
            disconnect(keeper);
        inbox_set_outage(inbox, OUTAGE_DATABASE, alive ? NULL : &err);
        log_new_cause(keeper, &err, alive);
        pause_ms = alive ? 0 : clock_backoff_ms(pause_ms);
        next_beat_ms = clock_ms() + (alive ? BEAT_MS : MIN(pause_ms, BEAT_MS));
    }
    return NULL;
}
