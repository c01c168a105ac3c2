#include "gateway/gateway.h"

#include <malloc.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "gateway/auth.h"
#include "gateway/broker_thread.h"
#include "gateway/canceller.h"
#include "gateway/db_threads.h"
#include "gateway/http.h"
#include "gateway/metrics.h"
#include "gateway/pending_jobs.h"

/* Ticks serve time-outs and upkeep only; no request waits for one. */
enum { TICK_MS = 250, UPKEEP_MS = 60000, FAREWELL_MS = 2000 };

struct loop {
    struct gateway *gateway;
    int signals;
    unsigned signal_count;
    int64_t tick_ms, upkeep_ms;
};

static void keep_time(struct loop *loop)
{
    struct gateway *gateway = loop->gateway;
    int64_t now_ms = clock_ms();
    if (now_ms < loop->tick_ms)
        return;
    loop->tick_ms = now_ms + TICK_MS;
    peers_cut_overdue(&gateway->peers);
    pending_jobs_review(gateway->pending_jobs);
    if (now_ms < loop->upkeep_ms)
        return;
    loop->upkeep_ms = now_ms + UPKEEP_MS;
    if (*gateway->config->database.url)
        db_threads_post(gateway->db_threads, db_request_create(DB_PRUNE, NULL, ""));
    malloc_trim(0);
}

static void turn(struct loop *loop)
{
    struct gateway *gateway = loop->gateway;
    enum { HTTP, NEWS, DESK, PEERS, SIGNALS };
    struct pollfd watched[] = {
        [HTTP] = {http_fd(gateway->http), POLLIN, 0},
        [NEWS] = {broker_thread_events(gateway->broker_thread)->wakeup, POLLIN, 0},
        [DESK] = {db_threads_fd(gateway->db_threads), POLLIN, 0},
        [PEERS] = {gateway->peers.events, POLLIN, 0},
        [SIGNALS] = {loop->signals, POLLIN, 0},
    };
    poll(watched, ARRAY_LEN(watched), http_timeout_ms(gateway->http, clock_left_ms(loop->tick_ms)));

    struct signalfd_siginfo caught;
    if (watched[SIGNALS].revents && read(loop->signals, &caught, sizeof caught) > 0)
        loop->signal_count++;
    if (watched[NEWS].revents)
        pending_jobs_read_events(gateway->pending_jobs);
    if (watched[DESK].revents)
        db_threads_deliver(gateway->db_threads);
    if (watched[PEERS].revents)
        peers_attend(&gateway->peers, pending_job_abandon);
    keep_time(loop);
    http_serve(gateway->http);
}

static bool is_busy(const struct gateway *gateway)
{
    return gateway->requests || pending_jobs_count(gateway->pending_jobs) ||
           db_threads_load(gateway->db_threads);
}

static void serve(struct gateway *gateway, int signals)
{
    struct loop loop = {gateway, .signals = signals};
    while (loop.signal_count == 0)
        turn(&loop);

    gateway->draining = true;
    http_stop_listening(gateway->http);
    log_info("stopping, once %zu requests are answered", gateway->requests);
    int64_t deadline_ms = clock_ms() + (int64_t)gateway->config->gateway.drain_timeout_s * 1000;
    while (is_busy(gateway) && loop.signal_count == 1 && clock_ms() < deadline_ms)
        turn(&loop);

    pending_jobs_dismiss_all(gateway->pending_jobs);
    deadline_ms = clock_ms() + FAREWELL_MS;
    while (is_busy(gateway) && clock_ms() < deadline_ms)
        turn(&loop);
}

static bool start(struct gateway *gateway, const char *default_key, struct error *err)
{
    const struct config *config = gateway->config;
    if (!(gateway->auth = auth_create(&config->gateway, default_key, err)) ||
        !(gateway->http = http_start(gateway, err)) ||
        !(gateway->broker_thread = broker_thread_start(config, err)))
        return false;
    gateway->db_threads = db_threads_start(config);
    gateway->canceller = canceller_start(config);
    gateway->pending_jobs = pending_jobs_create(gateway);
    pending_jobs_read_events(gateway->pending_jobs);
    if (!*config->database.url)
        log_warn(
            "SANDQ_DATABASE_URL is not set, so GET, DELETE and ?wait=false on /v1/jobs get 503");
    if (config->gateway.no_auth)
        log_warn("no key is needed: anyone who can connect may run code");
    log_info("listening on %s", http_url(gateway->http));
    return true;
}

bool gateway_run(const struct config *config, const char *default_key, int signals,
                 struct error *err)
{
    struct gateway gateway = {config, .metrics = gateway_metrics_create()};
    peers_init(&gateway.peers);
    bool started = start(&gateway, default_key, err);
    if (started)
        serve(&gateway, signals);
    gateway.draining = true;
    /* The library must not be stopped while a request is suspended, so those end first. */
    pending_jobs_free(gateway.pending_jobs);
    gateway.pending_jobs = NULL;
    db_threads_stop(gateway.db_threads);
    http_stop(gateway.http);
    canceller_stop(gateway.canceller);
    broker_thread_stop(gateway.broker_thread);
    peers_destroy(&gateway.peers);
    auth_free(gateway.auth);
    gateway_metrics_free(gateway.metrics);
    return started;
}
