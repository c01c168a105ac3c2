#include "gateway/metrics.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "gateway/pending_jobs.h"
#include "gateway/routes.h"

enum { STATUS_CLIENT_LEFT = 499, STATUS_END = 600, LABELS_SIZE = 128 };

/* The last row is for requests that have no route. */
struct gateway_metrics {
    uint64_t counts[ROUTE_COUNT + 1][STATUS_END];
    struct histogram durations[ROUTE_COUNT + 1];
};

struct gateway_metrics *gateway_metrics_create(void)
{
    return must_alloc(sizeof(struct gateway_metrics));
}

void gateway_metrics_free(struct gateway_metrics *metrics)
{
    free(metrics);
}

static const struct route *route_at(size_t row)
{
    static const struct route none = {.method = "other", .path = "other"};
    return row < ROUTE_COUNT ? &routes[row] : &none;
}

void gateway_metrics_count(struct gateway_metrics *metrics, const struct request *request)
{
    size_t row = request->route ? (size_t)(request->route - routes) : ROUTE_COUNT;
    unsigned status = request->status ?: STATUS_CLIENT_LEFT;
    int64_t duration_us = clock_us() - request->began_us;
    metrics->counts[row][status]++;
    histogram_add(&metrics->durations[row], duration_us);
    /* The route, never the path: a careless client may have put its key there. */
    log_debug("%s %s: %u after %.1f ms%s%s", route_at(row)->method, route_at(row)->path, status,
              (double)duration_us / 1000, request->tenant ? ", for the tenant " : "",
              request->tenant ?: "");
}

static void put_counts(const struct gateway_metrics *metrics, struct buf *out)
{
    static const char name[] = "sandq_gateway_requests_total";
    metrics_describe(out, name, "counter", "Requests that ended. 499 means that the client left.");
    for (size_t row = 0; row <= ROUTE_COUNT; row++) {
        for (unsigned status = 0; status < STATUS_END; status++) {
            if (!metrics->counts[row][status])
                continue;
            char labels[LABELS_SIZE];
            text_format(labels, sizeof labels, "method=\"%s\",route=\"%s\",code=\"%u\"",
                        route_at(row)->method, route_at(row)->path, status);
            metrics_put(out, name, labels, (double)metrics->counts[row][status]);
        }
    }
}

static void put_durations(const struct gateway_metrics *metrics, struct buf *out)
{
    static const char name[] = "sandq_gateway_request_seconds";
    metrics_describe(out, name, "histogram", "From a request's headers to the end of its answer.");
    for (size_t row = 0; row < ROUTE_COUNT; row++) {
        char labels[LABELS_SIZE];
        text_format(labels, sizeof labels, "method=\"%s\",route=\"%s\"", routes[row].method,
                    routes[row].path);
        if (routes[row].waits != WAITS_NEVER)
            metrics_put_histogram(out, name, labels, &metrics->durations[row]);
    }
}

void gateway_metrics_write(const struct gateway *gateway, struct buf *out)
{
    const struct {
        const char *name, *help;
        size_t value;
    } gauges[] = {
        {"sandq_gateway_waiting", "Jobs that requests wait for.",
         pending_jobs_count(gateway->pending_jobs)},
        {"sandq_gateway_connections", "Open connections.", gateway->peers.count},
        {"sandq_gateway_buffered_bytes", "Bytes of bodies held.", gateway->buffered_bytes},
        {"sandq_gateway_broker_up", "1 while it is connected to the broker.", gateway->has_broker},
    };
    put_counts(gateway->metrics, out);
    put_durations(gateway->metrics, out);
    for (size_t i = 0; i < ARRAY_LEN(gauges); i++) {
        metrics_describe(out, gauges[i].name, "gauge", gauges[i].help);
        metrics_put(out, gauges[i].name, "", (double)gauges[i].value);
    }
}
