#include "daemon/metrics_server.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "common/json_write.h"
#include "common/listener.h"
#include "common/log.h"
#include "sandbox/pool_metrics.h"

enum { MAX_CONNECTIONS = 32, IDLE_TIMEOUT_S = 10 };

struct metrics_server {
    struct worker_state *worker;
    const struct stats *stats;
    const struct services *services;
    struct MHD_Daemon *server;
};

static void put_compile_cache(struct buf *out, struct compile_cache_stats cache)
{
    metrics_describe(out, "sandq_compile_cache_total", "counter",
                     "Compiles that the cache saved (hit), and that it could not (miss).");
    metrics_put(out, "sandq_compile_cache_total", "result=\"hit\"", (double)cache.hits);
    metrics_put(out, "sandq_compile_cache_total", "result=\"miss\"", (double)cache.misses);
    metrics_put_gauge(out, "sandq_compile_cache_bytes", "Memory that the compile cache holds.",
                      cache.bytes);
    metrics_put_gauge(out, "sandq_compile_cache_waiting", "Jobs that wait for another's compile.",
                      cache.waiting);
}

static void put_metrics(const struct metrics_server *metrics, struct buf *out)
{
    struct worker_state *worker = metrics->worker;
    struct inbox_stats stats = inbox_stats(worker->inbox);
    stats_put_metrics(metrics->stats, out);
    dropped_messages_put_metrics(&worker->dropped, out);
    if (metrics->services->learner)
        learner_put_metrics(metrics->services->learner, out);
    pool_put_metrics(metrics->services->pool, out);
    put_compile_cache(out, compile_cache_stats(metrics->services->compile_cache));
    blob_cache_put_metrics(metrics->services->blob_cache, out);
    session_registry_put_metrics(metrics->services->sessions, out);
    spares_put_metrics(metrics->services->spares, out);
    metrics_put_gauge(out, "sandq_slots", "Jobs that can run at once.",
                      worker->config->worker.concurrency);
    metrics_put_gauge(out, "sandq_slots_busy", "Slots that have a job.", stats.busy_slots);
    metrics_put_gauge(out, "sandq_deliveries_held", "Jobs taken and not yet acknowledged.",
                      stats.held);
    metrics_put_gauge(out, "sandq_reads_waiting", "Reads that wait for a process's output.",
                      stats.waiting_reads);
    metrics_put_gauge(out, "sandq_overflow_jobs", "Jobs that wait in the overflow queues.",
                      stats.overflow);
    metrics_put_gauge(out, "sandq_consuming", "1 while the worker takes jobs.", worker->consuming);
    metrics_put_gauge(out, "sandq_publishing", "1 while the broker takes the worker's results.",
                      worker_can_publish(worker));
    audit_upkeep_put_metrics(&worker->audit, out);
    tenant_waits_put_metrics(&worker->waits, out);
}

static unsigned put_health(const struct worker_state *worker, struct buf *out)
{
    struct inbox_stats stats = inbox_stats(worker->inbox);
    const char *state = worker_state_name(worker);
    json_open_object(out, NULL);
    json_put_text(out, "state", state);
    json_put_text(out, "worker", worker->name);
    json_put_bool(out, "docker", !stats.outages[OUTAGE_ENGINE]);
    json_put_bool(out, "database", !stats.outages[OUTAGE_DATABASE] && !stats.outages[OUTAGE_AUDIT]);
    json_put_bool(out, "consuming", worker->consuming);
    json_put_bool(out, "publishing", worker_can_publish(worker));
    json_close_object(out);
    buf_add_text(out, "\n");
    return strcmp(state, "running") == 0 ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library sets the signature. */
static enum MHD_Result handle_request(void *context, struct MHD_Connection *connection,
                                      const char *path, const char *method, const char *version,
                                      const char *upload, size_t *upload_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    (void)version;
    (void)upload;
    (void)upload_size;
    (void)state;
    const struct metrics_server *metrics = context;
    AUTO_BUF struct buf body = {.max = 2 * MIB};
    const char *type = "text/plain; version=0.0.4; charset=utf-8";
    unsigned status = MHD_HTTP_OK;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
        buf_add_text(&body, "use GET\n");
    } else if (strcmp(path, "/metrics") == 0) {
        put_metrics(metrics, &body);
    } else if (strcmp(path, "/healthz") == 0) {
        status = put_health(metrics->worker, &body);
        type = "application/json";
    } else {
        status = MHD_HTTP_NOT_FOUND;
        buf_add_text(&body, "a worker serves /metrics and /healthz\n");
    }
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.len, body.data, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    enum MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
}

struct metrics_server *metrics_server_start(struct worker_state *worker, const struct stats *stats,
                                            const struct services *services, struct error *err)
{
    char bound[LISTENER_NAME_SIZE];
    int fd = listener_open(worker->config->worker.listen, bound, err);
    if (fd < 0) {
        error_prefix(err, "worker.listen");
        return NULL;
    }
    struct metrics_server *metrics = must_alloc(sizeof *metrics);
    *metrics = (struct metrics_server){.worker = worker, .stats = stats, .services = services};
    metrics->server = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, handle_request, metrics,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!metrics->server) {
        error_format(err, ERR_SYSTEM, "cannot start the HTTP server on %s", bound);
        free(metrics);
        return NULL;
    }
    log_info("serving /metrics and /healthz on %s", bound);
    return metrics;
}

void metrics_server_stop(struct metrics_server *metrics)
{
    if (metrics)
        MHD_stop_daemon(metrics->server);
    free(metrics);
}
