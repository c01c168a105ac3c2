#include "daemon/worker.h"

#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/blob_thread.h"
#include "daemon/consume_and_ack.h"
#include "daemon/janitor.h"
#include "daemon/metrics_server.h"
#include "daemon/outbox.h"
#include "daemon/presence_thread.h"
#include "daemon/slot.h"
#include "daemon/watchdog.h"
#include "daemon/webhook.h"
#include "daemon/worker_state.h"
#include "db/migrate.h"
#include "db/presence.h"
#include "session/ownership.h"

enum { DRAIN_CHECK_MS = 20, LAST_REPLIES_MS = 5000, CLEAN_UP_MS = 60000 };
/* For the sessions whose turns ended last. */
enum { LAST_PAUSES_MS = 20000 };

struct worker {
    struct worker_state state;
    int signal_fd;
    char deployment[UUID_SIZE], database[DATABASE_ID_SIZE];
    struct pipeline pipeline;
    struct watchdog watchdog;
    struct presence_thread *presence;
    struct intake *intake;
    struct outbox *outbox;
    struct webhook *webhook;        /* NULL unless alerts.webhook is set. */
    struct metrics_server *metrics; /* NULL unless worker.listen is set. */
};

static bool start_webhook(struct worker *worker, struct error *err)
{
    const struct alerts_config *config = &worker->state.config->alerts;
    if (!*config->webhook)
        return true;
    worker->webhook = webhook_start(config, &worker->state.dropped, err);
    return worker->webhook != NULL;
}

static bool prepare_database(struct worker *worker, struct error *err)
{
    struct db *db = db_connect_to_write(worker->state.config->database.url, err);
    if (!db)
        return false;
    struct schema_versions versions;
    bool ok = schema_migrate(db, &versions, err) &&
              presence_read_deployment(db, worker->deployment, err) &&
              presence_identify_database(db, worker->database, err);
    db_close(db);
    return ok;
}

static bool register_in_database(struct worker *worker, struct error *err)
{
    const struct pipeline *pipeline = &worker->pipeline;
    worker->presence =
        presence_thread_open(&worker->state, pipeline->db, pipeline->services.pool, err);
    if (!worker->presence)
        return false;
    return session_registry_reconcile(pipeline->services.sessions, err);
}

static bool connect_to_broker(struct worker *worker, struct error *err)
{
    worker->outbox = outbox_create(&worker->state, &worker->pipeline.stats);
    worker->intake = intake_create(&worker->state, worker->outbox);
    return intake_connect(worker->intake, err) && outbox_connect(worker->outbox, err);
}

static bool start_monitor(struct worker *worker, struct error *err)
{
    if (!*worker->state.config->worker.listen)
        return true;
    worker->metrics = metrics_server_start(&worker->state, &worker->pipeline.stats,
                                           &worker->pipeline.services, err);
    return worker->metrics != NULL;
}

/* Whether or not it succeeds, close_parts must follow. */
static bool open_parts(struct worker *worker, struct error *err)
{
    const struct config *config = worker->state.config;
    /* The services borrow these strings, two of which prepare_database fills in. */
    struct owner owner = {
        .deployment = worker->deployment,
        .worker = worker->state.name,
        .database = worker->database,
    };
    worker->pipeline.db = db_pool_create(&config->database);
    return services_open(&worker->pipeline.services, config, owner, worker->pipeline.db, err) &&
           start_webhook(worker, err) && prepare_database(worker, err) &&
           register_in_database(worker, err) && connect_to_broker(worker, err) &&
           start_monitor(worker, err);
}

static void close_parts(struct worker *worker)
{
    metrics_server_stop(worker->metrics);
    outbox_close(worker->outbox);
    intake_close(worker->intake);
    webhook_stop(worker->webhook);
    services_close(&worker->pipeline.services);
    presence_thread_close(worker->presence);
    db_pool_free(worker->pipeline.db);
}

static bool await_signal(const struct worker *worker, int timeout_ms)
{
    struct signalfd_siginfo signal;
    if (!fd_wait_readable(worker->signal_fd, timeout_ms))
        return false;
    return read(worker->signal_fd, &signal, sizeof signal) > 0;
}

/* Returns false if the time runs out first, or another signal comes. */
static bool await_empty_inbox(const struct worker *worker, int64_t timeout_ms)
{
    int64_t deadline_ms = clock_ms() + timeout_ms;
    while (worker->state.consuming || inbox_stats(worker->state.inbox).held > 0)
        if (await_signal(worker, DRAIN_CHECK_MS) || clock_left_ms(deadline_ms) == 0)
            return false;
    return true;
}

/* Steps come by the same queue as jobs, so the worker goes on serving both meanwhile. */
static void await_sessions_leaving(const struct worker *worker)
{
    struct session_registry *sessions = worker->pipeline.services.sessions;
    uint32_t grace_s = worker->state.config->sessions.drain_grace_s;
    int64_t deadline_ms = clock_ms() + (int64_t)grace_s * 1000;
    size_t count = session_registry_count(sessions);
    session_registry_leave(sessions);
    if (grace_s && count)
        log_info("%zu sessions have %u s to move or close; signal again to stop serving them",
                 count, grace_s);
    while (session_registry_count(sessions) && clock_left_ms(deadline_ms))
        if (await_signal(worker, DRAIN_CHECK_MS))
            return;
}

static void await_last_pauses(const struct worker *worker, int64_t deadline_ms)
{
    struct session_registry *sessions = worker->pipeline.services.sessions;
    while (session_registry_count_movable(sessions) && clock_left_ms(deadline_ms))
        if (await_signal(worker, DRAIN_CHECK_MS))
            break;
    if (session_registry_count_movable(sessions))
        log_warn("%zu sessions were not paused in time, and have only their earlier checkpoints",
                 session_registry_count_movable(sessions));
}

static void drain(struct worker *worker)
{
    struct inbox *inbox = worker->state.inbox;
    spares_stop(worker->pipeline.services.spares);
    await_sessions_leaving(worker);
    inbox_drain(inbox);
    /* Or their steps would wait at other workers for as long as this one's jobs run. */
    session_registry_stop_serving(worker->pipeline.services.sessions);
    log_info("draining: %zu jobs are running; signal again to hand them back",
             inbox_stats(inbox).running);
    int64_t timeout_ms = (int64_t)worker->state.config->worker.drain_timeout_s * 1000;
    int64_t deadline_ms = clock_ms() + timeout_ms;
    if (await_empty_inbox(worker, timeout_ms)) {
        await_last_pauses(worker, MAX(deadline_ms, clock_ms() + LAST_PAUSES_MS));
        return;
    }
    log_warn("handing the jobs that are still running back to the queue");
    worker->pipeline.abandoning = true;
    inbox_cancel_running(inbox);
    await_empty_inbox(worker, LAST_REPLIES_MS);
    await_last_pauses(worker, clock_ms() + LAST_PAUSES_MS);
}

/* Serves until a signal comes, and drains. The watchdog is off for that time. */
static void run_threads(struct worker *worker)
{
    struct slot_context slot_context = {
        .worker = &worker->state,
        .pipeline = &worker->pipeline,
        .outbox = worker->outbox,
        .webhook = worker->webhook,
    };
    struct janitor janitor = {
        .worker = &worker->state,
        .services = &worker->pipeline.services,
        .db = worker->pipeline.db,
    };
    watchdog_stop(&worker->watchdog);
    size_t slot_count = slot_thread_count(&worker->state.config->worker);
    size_t taker_count = slot_count + blob_thread_count(worker->state.config);
    AUTO_FREE pthread_t *takers = must_alloc(taker_count * sizeof *takers);
    for (size_t i = 0; i < slot_count; i++)
        takers[i] = thread_start("slot", slot_thread, &slot_context);
    for (size_t i = slot_count; i < taker_count; i++)
        takers[i] = thread_start("blobs", blob_thread, &slot_context);
    pthread_t others[] = {
        thread_start("presence", presence_thread_run, worker->presence),
        thread_start("outbox", outbox_thread, worker->outbox),
        thread_start("janitor", janitor_thread, &janitor),
        thread_start("intake", intake_thread, worker->intake),
    };

    while (!await_signal(worker, -1))
        continue;
    drain(worker);
    watchdog_start(&worker->watchdog, worker->signal_fd,
                   worker->pipeline.abandoning ? WATCHDOG_SHORT_TIMEOUT_MS : CLEAN_UP_MS);

    for (size_t i = 0; i < taker_count; i++)
        pthread_join(takers[i], NULL);
    wakeup_signal(worker->state.stop_wakeup);
    if (worker->pipeline.abandoning && inbox_stats(worker->state.inbox).held > 0)
        outbox_interrupt(worker->outbox);
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        pthread_join(others[i], NULL);
}

bool worker_run(const struct config *config, int signal_fd, struct error *err)
{
    struct worker worker = {.signal_fd = signal_fd};
    worker_state_init(&worker.state, config);
    watchdog_start(&worker.watchdog, signal_fd, -1);
    bool started = open_parts(&worker, err);
    if (started)
        run_threads(&worker);
    close_parts(&worker);
    worker_state_free(&worker.state);
    watchdog_stop(&worker.watchdog);
    if (started)
        log_info("stopped");
    return started;
}
