/* The parts of the gateway that serve a request. They are for the checks and the routes. No part
 * uses this struct, so none can call the code above it. */
#pragma once

#include "config/config.h"
#include "gateway/state.h"

struct gateway_services {
    const struct config *config;
    struct gateway_state *state;
    struct auth *auth;
    struct connections *connections;
    struct websockets *websockets;
    struct gateway_metrics *metrics;
    struct pending_jobs *pending_jobs;
    struct broker_thread *broker_thread;
    struct db_threads *db_threads;
    struct db_threads *audit_threads; /* For reads that may be slow, and that no job waits for. */
    struct blob_transfers *blob_transfers;
};
