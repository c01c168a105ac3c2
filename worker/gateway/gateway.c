#include "gateway/gateway.h"

#include <malloc.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "gateway/api/e2b/sweep.h"
#include "gateway/api/judge0/callbacks.h"
#include "gateway/api/protocols.h"
#include "gateway/blob_transfers.h"
#include "gateway/http.h"
#include "gateway/metrics.h"
#include "gateway/pending_jobs.h"
#include "gateway/runtimes.h"
#include "gateway/websocket.h"

/* Ticks serve time-outs and clean-up only; no request waits for one. */
enum { TICK_MS = 250, CLEAN_UP_EVERY_MS = 60000, LAST_ANSWERS_MS = 2000 };

struct gateway {
    const struct config *config;
    struct gateway_state state;
    struct connections connections;
    struct gateway_services services;
    struct canceller *canceller;
    struct judge0_callbacks *callbacks;
    struct http *http;
    int signals;
    unsigned signal_count;
    int64_t tick_at_ms, clean_up_at_ms;
};

static void run_timers(struct gateway *gateway)
{
    int64_t now_ms = clock_ms();
    if (now_ms < gateway->tick_at_ms)
        return;
    gateway->tick_at_ms = now_ms + TICK_MS;
    connections_cut_overdue(&gateway->connections);
    pending_jobs_tick(gateway->services.pending_jobs);
    websockets_tick(gateway->services.websockets);
    if (!gateway->state.draining) {
        runtimes_tick(&gateway->state.runtimes, gateway->config, gateway->services.db_threads);
        e2b_sweep_tick(&gateway->services);
    }

    if (now_ms < gateway->clean_up_at_ms)
        return;
    gateway->clean_up_at_ms = now_ms + CLEAN_UP_EVERY_MS;
    if (is_set(gateway->config->database.url))
        db_threads_post(gateway->services.db_threads, db_request_create(DB_PRUNE_ROWS, NULL, ""));
    malloc_trim(0);
}

static void run_loop_once(struct gateway *gateway)
{
    const struct gateway_services *services = &gateway->services;
    enum { HTTP, BROKER, DATABASE, AUDIT, BLOBS, CONNECTIONS, WEBSOCKETS, SIGNALS };
    struct pollfd watched[] = {
        [HTTP] = {.fd = http_fd(gateway->http), .events = POLLIN},
        [BROKER] = {.fd = broker_thread_events(services->broker_thread)->wakeup, .events = POLLIN},
        [DATABASE] = {.fd = db_threads_fd(services->db_threads), .events = POLLIN},
        [AUDIT] = {.fd = db_threads_fd(services->audit_threads), .events = POLLIN},
        [BLOBS] = {.fd = blob_transfers_fd(services->blob_transfers), .events = POLLIN},
        [CONNECTIONS] = {.fd = gateway->connections.epoll_fd, .events = POLLIN},
        [WEBSOCKETS] = {.fd = websockets_fd(services->websockets), .events = POLLIN},
        [SIGNALS] = {.fd = gateway->signals, .events = POLLIN},
    };
    int timeout_ms = http_timeout_ms(gateway->http, clock_left_ms(gateway->tick_at_ms));
    poll(watched, ARRAY_LEN(watched), timeout_ms);

    struct signalfd_siginfo caught;
    if (watched[SIGNALS].revents && read(gateway->signals, &caught, sizeof caught) > 0)
        gateway->signal_count++;
    if (watched[BROKER].revents)
        pending_jobs_handle_events(services->pending_jobs);
    if (watched[DATABASE].revents)
        db_threads_deliver(services->db_threads);
    if (watched[AUDIT].revents)
        db_threads_deliver(services->audit_threads);
    if (watched[BLOBS].revents)
        blob_transfers_deliver(services->blob_transfers);
    if (watched[CONNECTIONS].revents)
        connections_handle_events(&gateway->connections, pending_job_abandon);
    if (watched[WEBSOCKETS].revents)
        websockets_serve(services->websockets);
    run_timers(gateway);
    http_serve(gateway->http);
}

static bool is_busy(const struct gateway *gateway)
{
    return gateway->state.requests || pending_jobs_count(gateway->services.pending_jobs) ||
           db_threads_load(gateway->services.db_threads);
}

static void drain(struct gateway *gateway)
{
    gateway->state.draining = true;
    http_stop_listening(gateway->http);
    log_info("stopping, once %zu requests are answered", gateway->state.requests);
    int64_t deadline_ms = clock_ms() + (int64_t)gateway->config->gateway.drain_timeout_s * 1000;
    while (is_busy(gateway) && gateway->signal_count == 1 && clock_ms() < deadline_ms)
        run_loop_once(gateway);

    pending_jobs_answer_stopping(gateway->services.pending_jobs);
    deadline_ms = clock_ms() + LAST_ANSWERS_MS;
    while (is_busy(gateway) && clock_ms() < deadline_ms)
        run_loop_once(gateway);
}

/* Call stop even after a failure. */
static bool start(struct gateway *gateway, struct default_keys defaults, struct error *err)
{
    const struct config *config = gateway->config;
    struct gateway_services *services = &gateway->services;
    connections_init(&gateway->connections);
    *services = (struct gateway_services){
        .config = config,
        .state = &gateway->state,
        .connections = &gateway->connections,
        .websockets = websockets_create(),
        .metrics = gateway_metrics_create(gateway_protocols),
    };
    services->auth = auth_create(&config->gateway, defaults, err);
    if (!services->auth)
        return false;
    gateway->http = http_start(services, err);
    if (!gateway->http)
        return false;
    services->broker_thread = broker_thread_start(config, err);
    if (!services->broker_thread)
        return false;
    services->db_threads = db_threads_start(config, config->database.connections);
    services->audit_threads = db_threads_start(config, config->gateway.audit_connections);
    services->blob_transfers = blob_transfers_start(config);
    gateway->canceller = canceller_start(config);
    gateway->callbacks = judge0_callbacks_start(config);
    services->pending_jobs = pending_jobs_create(config, &gateway->state, services->broker_thread,
                                                 services->db_threads, gateway->canceller);
    pending_jobs_handle_events(services->pending_jobs);
    return true;
}

static void log_start(const struct gateway *gateway)
{
    if (!is_set(gateway->config->database.url))
        log_warn("SANDQ_DATABASE_URL is not set, so /v1/blobs, and GET, DELETE and ?wait=false on "
                 "/v1/jobs, get 503");
    if (gateway->config->gateway.no_auth)
        log_warn("no key is needed: anyone who can connect may run code");
    log_info("listening on %s", http_url(gateway->http));
}

static void stop(struct gateway *gateway)
{
    const struct gateway_services *services = &gateway->services;
    gateway->state.draining = true;
    gateway->state.has_broker = false; /* So a stream that is still being sent submits no more. */
    gateway->state.stopped = true;
    /* The library must not be stopped while a request is suspended, so those end first. */
    db_threads_stop(services->audit_threads); /* First, since a replay goes on as a job. */
    websockets_drop_all(services->websockets);
    pending_jobs_drop_all(services->pending_jobs);
    db_threads_stop(services->db_threads);
    blob_transfers_stop(services->blob_transfers);
    http_stop(gateway->http);
    blob_transfers_free(services->blob_transfers);
    pending_jobs_free(services->pending_jobs);
    canceller_stop(gateway->canceller);
    judge0_callbacks_stop(gateway->callbacks);
    broker_thread_stop(services->broker_thread);
    websockets_free(services->websockets);
    connections_destroy(&gateway->connections);
    runtimes_free(&gateway->state.runtimes);
    auth_free(services->auth);
    gateway_metrics_free(services->metrics);
}

bool gateway_run(const struct config *config, struct default_keys defaults, int signals,
                 struct error *err)
{
    struct gateway gateway = {.config = config, .signals = signals};
    bool started = start(&gateway, defaults, err);
    if (started) {
        log_start(&gateway);
        while (gateway.signal_count == 0)
            run_loop_once(&gateway);
        drain(&gateway);
    }
    stop(&gateway);
    return started;
}
