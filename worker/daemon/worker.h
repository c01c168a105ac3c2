/* Starts a worker's threads, connects them to each other, and stops them:
 *
 *   intake    consumes and acknowledges                    consume_and_ack.c
 *   slots     run jobs, one each                           slot.c
 *   waker     ends the sleep of reads that wait            waker.c
 *   blobs     answer requests about blobs                  blob_thread.c
 *   outbox    publishes results, live output and alerts    outbox.c
 *   webhook   posts alerts                                 webhook.c
 *   presence  holds the worker's lock, and applies cancels presence_thread.c
 *   janitor   checks the engine, and removes what is stale janitor.c
 *   metrics   serves /metrics and /healthz                 metrics_server.c
 *   watchdog  ends a start or a stop that hangs            watchdog.c
 *
 * They share the inbox (inbox.h) and a few flags (worker_state.h). */
#pragma once

#include "common/error.h"
#include "config/config.h"

/* Serves jobs until `signal_fd` gives a signal, then drains. A second signal cuts that short.
 * Fails if the engine, the database or the broker is not there at the start. */
MUST_CHECK bool worker_run(const struct config *config, int signal_fd, struct error *err);
