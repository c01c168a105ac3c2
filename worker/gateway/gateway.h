/* The HTTP gateway. docs/http.md describes it.
 *
 * One thread runs the HTTP library and owns every request, so nothing here needs a lock. It never
 * blocks: other threads talk to the broker and the database, and a request that waits for either is
 * suspended until they report back.
 *
 * Calls point down this list:
 *   gateway                starts the parts, runs the loop, and stops them
 *   http                   takes each request from the library, through request_checks, to a route
 *   api/                   the protocols, which protocol.h describes
 *   submit                 makes a checked job of a request
 *   pending_jobs           follows the job until its result comes
 *   request                reads a request and sends its answer
 *   broker_thread, db_threads, canceller */
#pragma once

#include "config/config.h"
#include "gateway/auth.h"

/* Serves until `signals` is readable, then drains. */
MUST_CHECK bool gateway_run(const struct config *config, struct default_keys defaults, int signals,
                            struct error *err);
