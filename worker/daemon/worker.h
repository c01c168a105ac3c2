/* A worker's threads, and what they share:
 *
 *   intake   consumes and acknowledges            intake.c
 *   slots    run jobs, one each                   slot.c
 *   outbox   publishes results                    outbox.c
 *   webhook  posts alerts                         webhook.c
 *   keeper   holds the lock, and applies cancels  keeper.c
 *   janitor  tends the engine and the audit       janitor.c
 *   monitor  serves /metrics and /healthz         monitor.c */
#pragma once

#include "common/crypto.h"
#include "daemon/dropped_messages.h"
#include "daemon/inbox.h"
#include "db/presence.h"

struct worker {
    const struct config *config;
    char name[96], deployment[UUID_SIZE], database[DATABASE_ID_SIZE];
    struct pipeline pipeline;
    struct inbox *inbox;
    struct outbox *outbox;
    struct webhook *webhook; /* NULL unless one is set. */
    struct dropped_messages dropped;
    _Atomic bool consuming; /* The broker is connected, and has this worker's consumers. */
    _Atomic enum { PUBLISHER_DISCONNECTED, PUBLISHER_BLOCKED, PUBLISHER_READY } publisher;
    _Atomic int64_t publishing_since_ms; /* 0 unless the outbox is writing a message. */
    pthread_mutex_t peer_queue_mutex;
    char peer_queue[NAME_SIZE]; /* Where other workers answer this one. */
    int stop_wakeup;            /* Rings when the threads that serve the slots should end. */
};

/* Serves jobs until `signal_fd` gives a signal, then drains. A second signal cuts that short.
 * Fails if the engine, the database or the broker is not there at the start. */
MUST_CHECK bool worker_run(const struct config *config, int signal_fd, struct error *err);

/* Whether the broker takes this worker's results. */
bool worker_can_publish(const struct worker *worker);
/* One of: running, paused, draining, disconnected, blocked. */
const char *worker_state(struct worker *worker);
void worker_copy_peer_queue(struct worker *worker, char name[NAME_SIZE]);
bool worker_is_stopping(const struct worker *worker);
/* Returns early, and true, if the worker is stopping. */
bool worker_pause(const struct worker *worker, int64_t duration_ms);
