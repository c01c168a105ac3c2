#include "gateway/api/sandq/audit.h"

#include "gateway/api/sandq/handlers.h"
#include "gateway/api/sandq/sandq.h"
#include "gateway/db_threads.h"

/* Far fewer than the gateway's spare connections, so that these never shut a job out. */
enum { MAX_WAITING_READS = 128, MAX_TENANT_READS = 64 };

static const struct route routes[] = {
    {"GET", "/v1/runs", AUTH_AUDIT, WAITS_FOR_DATABASE, serve_list_runs},
    {"GET", "/v1/runs/{run}/blobs/{blob}", AUTH_AUDIT, WAITS_FOR_DATABASE, serve_get_run_blob},
    {"POST", "/v1/runs/{run}/replay", AUTH_AUDIT, WAITS_FOR_JOB, serve_replay_run},
    {"GET", "/v1/runs/{run}/comparison", AUTH_AUDIT, WAITS_FOR_DATABASE, serve_get_comparison},
    {"GET", "/v1/runs/{run}", AUTH_AUDIT, WAITS_FOR_DATABASE, serve_get_run},
    {"GET", "/v1/batches/{batch}", AUTH_AUDIT, WAITS_FOR_DATABASE, serve_get_batch},
    {"GET", "/v1/stats", AUTH_AUDIT, WAITS_FOR_DATABASE, serve_stats},
    {"GET", "/v1/status", AUTH_AUDIT, WAITS_FOR_DATABASE, serve_status},
};

static void check_room(struct request *request)
{
    const struct db_threads *threads = request->services->audit_threads;
    if (db_threads_load(threads) >= MAX_WAITING_READS ||
        db_threads_load_of(threads, request->tenant) >= MAX_TENANT_READS)
        request_fail(request, NULL, 429, "too_many_requests",
                     "too many reads of the audit are waiting; try again shortly");
}

const struct protocol sandq_audit_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .find_key = sandq_find_key,
    .answer_error = sandq_answer_error,
    .look_up = check_room,
};
