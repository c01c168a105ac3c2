#include "daemon/presence_thread.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "db/claims.h"
#include "db/presence.h"
#include "job/control.h"

enum { BEAT_MS = 1000, STOP_CHECK_MS = 200, QUERY_TIMEOUT_MS = 10000 };

struct presence_thread {
    struct worker *worker;
    struct db *db;
    struct error cause; /* Of the outage, if there is one. */
};

static void disconnect(struct presence_thread *self)
{
    db_close(self->db);
    self->db = NULL;
}

static bool hold_lock(struct presence_thread *self, struct error *err)
{
    const struct worker *worker = self->worker;
    if (self->db)
        return true;
    const char *url = worker->config->database.url;
    self->db = db_connect_to_write(url, err);
    if (self->db) {
        db_set_timeout(self->db, QUERY_TIMEOUT_MS);
        if (db_check_own_session(self->db, url, err) &&
            presence_enter(self->db, worker->name, worker->config->worker.lease_s, err))
            return true;
    }
    disconnect(self);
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

static bool beat(struct presence_thread *self, struct error *err)
{
    struct worker *worker = self->worker;
    struct presence presence = {
        .name = worker->name,
        .queue_prefix = worker->config->queue.prefix,
        .state = worker_state(worker),
        .slots = worker->config->worker.concurrency,
        .busy_slots = inbox_stats(worker->inbox).running,
        .containers = pool_stats(worker->pipeline.services.pool).containers,
    };
    return hold_lock(self, err) && presence_report(self->db, &presence, err) &&
           presence_review_claims(self->db, worker->name, review_claim, worker->inbox, err);
}

struct presence_thread *presence_thread_open(struct worker *worker, struct error *err)
{
    struct presence_thread *self = must_alloc(sizeof *self);
    self->worker = worker;
    if (beat(self, err))
        return self;
    presence_thread_close(self);
    return NULL;
}

void presence_thread_close(struct presence_thread *self)
{
    struct error err = {0};
    if (!self)
        return;
    if (self->db && !presence_leave(self->db, self->worker->name, &err))
        log_warn("cannot sign off: %s", err.message);
    disconnect(self);
    free(self);
}

/* Every worker notes the request, since its sender may have no way to the database. */
static void obey(struct presence_thread *self, struct task *task)
{
    AUTO_ARENA struct arena arena = {0};
    struct cancel_request request;
    struct error err = {0};
    char state[32];
    if (!control_decode(task->delivery.message, &request, &arena, &err) ||
        !access_verify_tenant(&self->worker->config->access, task->message.user_id, request.tenant,
                              &request.tenant, &err)) {
        log_warn("ignored a control message: %s", err.message);
    } else if (!self->db || (!audit_cancel(self->db, request.tenant, request.id, state, &err) &&
                             err.code == ERR_UNAVAILABLE)) {
        inbox_put_back(self->worker->inbox, task, true);
        return;
    }
    inbox_finish(self->worker->inbox, task);
}

/* An outage often starts as a lost connection, and shows its real cause only at the next one. */
static void log_new_cause(struct presence_thread *self, const struct error *err, bool alive)
{
    if (!alive && self->cause.code && strcmp(err->message, self->cause.message) != 0)
        log_warn("jobs still wait: %s", err->message);
    self->cause = alive ? (struct error){0} : *err;
}

void *presence_thread_run(void *argument)
{
    struct presence_thread *self = argument;
    struct inbox *inbox = self->worker->inbox;
    int64_t next_beat_ms = clock_ms() + STOP_CHECK_MS;
    for (int64_t pause_ms = 0; !worker_is_stopping(self->worker);) {
        struct task *task =
            inbox_take_control(inbox, MIN(next_beat_ms, clock_ms() + STOP_CHECK_MS));
        if (task)
            obey(self, task);
        if (!(task && self->db) && clock_ms() < next_beat_ms)
            continue;
        struct error err = {0};
        bool alive = beat(self, &err);
        if (self->db && db_is_broken(self->db))
            disconnect(self);
        inbox_set_outage(inbox, OUTAGE_DATABASE, alive ? NULL : &err);
        log_new_cause(self, &err, alive);
        pause_ms = alive ? 0 : clock_backoff_ms(pause_ms);
        next_beat_ms = clock_ms() + (alive ? BEAT_MS : MIN(pause_ms, BEAT_MS));
    }
    return NULL;
}
