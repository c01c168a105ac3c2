#include "daemon/worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/intake.h"
#include "daemon/janitor.h"
#include "daemon/monitor.h"
#include "daemon/outbox.h"
#include "daemon/presence_thread.h"
#include "daemon/slot.h"
#include "daemon/watchdog.h"
#include "daemon/webhook.h"
#include "db/migrate.h"
#include "db/presence.h"

enum { DRAIN_CHECK_MS = 20, LAST_REPLIES_MS = 5000, CLEAR_UP_MS = 60000 };
enum { STUCK_PUBLISHING_MS = 5000 };

bool worker_is_stopping(const struct worker *worker)
{
    return worker_pause(worker, 0);
}

bool worker_pause(const struct worker *worker, int64_t duration_ms)
{
    return fd_wait_readable(worker->stop_wakeup, (int)duration_ms);
}

void worker_copy_peer_queue(struct worker *worker, char name[NAME_SIZE])
{
    HOLD(&worker->peer_queue_mutex);
    memcpy(name, worker->peer_queue, NAME_SIZE);
}

bool worker_can_publish(const struct worker *worker)
{
    /* A write that the broker holds up keeps the outbox from reading that it is blocked. */
    int64_t since_ms = worker->publishing_since_ms;
    return worker->publisher == PUBLISHER_READY &&
           (!since_ms || clock_ms() - since_ms < STUCK_PUBLISHING_MS);
}

const char *worker_state(struct worker *worker)
{
    struct inbox_stats stats = inbox_stats(worker->inbox);
    if (!stats.accepting)
        return stats.draining ? "draining" : "paused";
    if (!worker->consuming || worker->publisher == PUBLISHER_DISCONNECTED)
        return "disconnected";
    return worker_can_publish(worker) ? "running" : "blocked";
}

/* Never used before: a new worker must not inherit a dead one's claims. */
static void choose_name(struct worker *worker)
{
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    text_format(worker->name, sizeof worker->name, "%s-%d-%08" PRIx32, host, getpid(),
                (uint32_t)random_u64());
}

static bool prepare_database(struct worker *worker, struct error *err)
{
    struct db *db = db_connect_to_write(worker->config->database.url, err);
    struct schema_versions versions;
    bool ok = db && schema_migrate(db, &versions, err) &&
              presence_read_deployment(db, worker->deployment, err) &&
              presence_identify_database(db, worker->database, err);
    db_close(db);
    return ok;
}

static bool await_signal(int signal_fd, int timeout_ms)
{
    struct signalfd_siginfo signal;
    return fd_wait_readable(signal_fd, timeout_ms) && read(signal_fd, &signal, sizeof signal) > 0;
}

/* Returns false if time, or the operator's patience, runs out first. */
static bool await_empty_inbox(struct worker *worker, int signal_fd, int64_t timeout_ms)
{
    int64_t deadline_ms = clock_ms() + timeout_ms;
    while (inbox_stats(worker->inbox).held > 0)
        if (await_signal(signal_fd, DRAIN_CHECK_MS) || clock_left_ms(deadline_ms) == 0)
            return false;
    return true;
}

/* Turns come by the same queue as jobs, so the worker goes on serving both meanwhile. */
static void give_sessions_grace(struct worker *worker, int signal_fd)
{
    struct session_registry *sessions = worker->pipeline.services.sessions;
    uint32_t grace_s = worker->config->sessions.drain_grace_s;
    int64_t deadline_ms = clock_ms() + (int64_t)grace_s * 1000;
    sessions_stop_opening(sessions);
    if (grace_s && sessions_count(sessions))
        log_info("%zu sessions have %u s to close; signal again to end them now",
                 sessions_count(sessions), grace_s);
    while (sessions_count(sessions) && clock_left_ms(deadline_ms) &&
           !await_signal(signal_fd, DRAIN_CHECK_MS))
        ;
}

static void drain(struct worker *worker, int signal_fd)
{
    give_sessions_grace(worker, signal_fd);
    /* Or their steps would wait at other workers for as long as this one's jobs run. */
    sessions_stop_serving(worker->pipeline.services.sessions);
    inbox_drain(worker->inbox);
    log_info("draining: %zu jobs are running; signal again to hand them back",
             inbox_stats(worker->inbox).running);
    if (await_empty_inbox(worker, signal_fd,
                          (int64_t)worker->config->worker.drain_timeout_s * 1000))
        return;
    log_warn("handing the jobs that are still running back to the queue");
    worker->pipeline.abandoning = true;
    inbox_cancel(worker->inbox, 0);
    await_empty_inbox(worker, signal_fd, LAST_REPLIES_MS);
}

/* The watchdog runs before and after the time of serving and draining. */
static void serve(struct worker *worker, struct presence_thread *self, struct intake *intake,
                  struct watchdog *watchdog, int signal_fd)
{
    watchdog_stop(watchdog);
    size_t slot_count = worker->config->worker.concurrency;
    AUTO_FREE pthread_t *slots = must_alloc(slot_count * sizeof *slots);
    for (size_t i = 0; i < slot_count; i++)
        slots[i] = thread_start("slot", slot_thread, worker);
    pthread_t helpers[] = {
        thread_start("keeper", presence_thread_run, self),
        thread_start("outbox", outbox_thread, worker->outbox),
        thread_start("janitor", janitor_thread, worker),
        thread_start("intake", intake_thread, intake),
    };
    while (!await_signal(signal_fd, -1))
        ;
    drain(worker, signal_fd);
    watchdog_start(watchdog, signal_fd,
                   worker->pipeline.abandoning ? WATCHDOG_HURRIED_MS : CLEAR_UP_MS);

    for (size_t i = 0; i < slot_count; i++)
        pthread_join(slots[i], NULL);
    wakeup_signal(worker->stop_wakeup);
    if (worker->pipeline.abandoning && inbox_stats(worker->inbox).held > 0)
        outbox_interrupt(worker->outbox);
    for (size_t i = 0; i < ARRAY_LEN(helpers); i++)
        pthread_join(helpers[i], NULL);
}

bool worker_run(const struct config *config, int signal_fd, struct error *err)
{
    struct worker worker = {
        .config = config,
        .pipeline.db = db_pool_create(&config->database),
        .inbox = inbox_create(&config->worker),
        .peer_queue_mutex = PTHREAD_MUTEX_INITIALIZER,
        .stop_wakeup = wakeup_create(),
    };
    choose_name(&worker);
    struct owner owner = {
        .deployment = worker.deployment, .worker = worker.name, .database = worker.database};
    struct presence_thread *self = NULL;
    struct intake *intake = NULL;
    struct monitor *monitor = NULL;
    struct watchdog watchdog;
    watchdog_start(&watchdog, signal_fd, -1);
    bool started =
        services_open(&worker.pipeline.services, config, owner, worker.pipeline.db, err) &&
        (!*config->alerts.webhook ||
         (worker.webhook = webhook_start(&config->alerts, &worker.dropped, err))) &&
        prepare_database(&worker, err) && (self = presence_thread_open(&worker, err)) &&
        sessions_reconcile(worker.pipeline.services.sessions, err) &&
        (intake = intake_open(&worker, err)) && (worker.outbox = outbox_open(&worker, err)) &&
        (!*config->worker.listen || (monitor = monitor_start(&worker, err)));
    if (started)
        serve(&worker, self, intake, &watchdog, signal_fd);

    monitor_stop(monitor);
    outbox_close(worker.outbox);
    intake_close(intake);
    webhook_stop(worker.webhook);
    services_close(&worker.pipeline.services);
    presence_thread_close(self);
    db_pool_free(worker.pipeline.db);
    inbox_free(worker.inbox);
    fd_release(&worker.stop_wakeup);
    watchdog_stop(&watchdog);
    if (started)
        log_info("stopped");
    return started;
}
