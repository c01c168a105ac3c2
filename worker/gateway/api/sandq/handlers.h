/* The handlers of the routes in sandq.c and audit.c. */
#pragma once

#include "gateway/request.h"
#include "gateway/services.h"

/* jobs.c */
void serve_post_job(struct request *request, const struct gateway_services *services);
void serve_get_job(struct request *request, const struct gateway_services *services);
void serve_cancel_job(struct request *request, const struct gateway_services *services);

/* blobs.c */
void serve_post_blob(struct request *request, const struct gateway_services *services);
void serve_get_blob(struct request *request, const struct gateway_services *services);
void serve_delete_blob(struct request *request, const struct gateway_services *services);

/* snapshots.c */
void serve_list_snapshots(struct request *request, const struct gateway_services *services);
void serve_delete_snapshot(struct request *request, const struct gateway_services *services);

/* runs.c */
void serve_list_runs(struct request *request, const struct gateway_services *services);
void serve_get_run(struct request *request, const struct gateway_services *services);

/* run_blobs.c, run_replay.c, batches.c, stats.c and status.c */
void serve_get_run_blob(struct request *request, const struct gateway_services *services);
void serve_replay_run(struct request *request, const struct gateway_services *services);
void serve_get_comparison(struct request *request, const struct gateway_services *services);
void serve_get_batch(struct request *request, const struct gateway_services *services);
void serve_stats(struct request *request, const struct gateway_services *services);
void serve_status(struct request *request, const struct gateway_services *services);

/* execute.c */
void serve_execute(struct request *request, const struct gateway_services *services);

/* info.c */
void serve_key(struct request *request, const struct gateway_services *services);
void serve_languages(struct request *request, const struct gateway_services *services);
void serve_tools(struct request *request, const struct gateway_services *services);
void serve_health(struct request *request, const struct gateway_services *services);
void serve_metrics(struct request *request, const struct gateway_services *services);

/* openapi.c */
void serve_openapi(struct request *request, const struct gateway_services *services);
