/* The HTTP gateway. docs/http.md describes it.
 *
 * One thread runs the HTTP library and owns everything here, so nothing needs a lock. It never
 * blocks: the broker is the relay's business and the database the desk's, and a request that waits
 * for either is suspended until their letter comes. */
#pragma once

#include "config/config.h"
#include "gateway/connections.h"

struct gateway {
    const struct config *config;
    struct auth *auth;
    struct broker_thread *broker_thread;
    struct db_threads *db_threads;
    struct canceller *canceller;
    struct pending_jobs *pending_jobs;
    struct http *http;
    struct gateway_metrics *metrics;
    struct peers peers;
    size_t requests;       /* Begun, and not yet answered in full. */
    size_t buffered_bytes; /* Of their bodies, jobs and answers. */
    bool has_broker, draining;
};

/* Serves until `signals` is readable, then drains. `default_key` may be NULL. */
MUST_CHECK bool gateway_run(const struct config *config, const char *default_key, int signals,
                            struct error *err);
