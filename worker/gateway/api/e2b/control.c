#include "gateway/api/e2b/control.h"

#include <string.h>

#include "gateway/api/e2b/handlers.h"
#include "gateway/api/e2b/sandbox.h"
#include "gateway/api/sandq/sandq.h"
#include "gateway/auth.h"

static void refuse_feature(struct request *request, const struct gateway_services *services)
{
    (void)services;
    static const struct {
        const char *in_path, *message;
    } refusals[] = {
        {"/templates", "template builds are not supported; the operator names templates in "
                       "e2b.templates, and a snapshot serves as one"},
        {"/volumes", "volumes are not supported; keep files in a snapshot"},
        {"/secrets", "secrets are not supported; pass values in `envs`"},
        {"/metrics", "metrics are not supported; the audit has each step's usage"},
        {"/files", "signed URLs (download_url and upload_url) are not supported, since they do not "
                   "name their sandbox; use files.read or files.write"},
        {"/logs", "logs are not supported; the audit has each step"},
        {"/network", "changing a sandbox's network is not supported; give `network` at create"},
    };
    for (size_t i = 0; i < ARRAY_LEN(refusals); i++)
        if (strstr(request->route->path, refusals[i].in_path))
            request_fail(request, NULL, 501, "not_supported", "%s", refusals[i].message);
}

/* An {id} matches slashes too, so a path comes before any that is its beginning. Those without /v2
 * are older SDKs'. */
static const struct route control_routes[] = {
    {"POST", "/v2/sandboxes", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_create},
    {"POST", "/sandboxes", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_create},
    {"GET", "/v2/sandboxes", AUTH_KEY, WAITS_FOR_DATABASE, e2b_serve_list},
    {"GET", "/sandboxes", AUTH_KEY, WAITS_FOR_DATABASE, e2b_serve_list_running},
    {"POST", "/v2/sandboxes/{id}/connect", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_connect},
    {"POST", "/sandboxes/{id}/connect", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_connect},
    {"POST", "/sandboxes/{id}/resume", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_connect},
    {"POST", "/sandboxes/{id}/timeout", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_timeout},
    {"PUT", "/sandboxes/{id}/paused-retention", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_retention},
    {"POST", "/sandboxes/{id}/pause", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_pause},
    {"POST", "/sandboxes/{id}/fork", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_fork},
    {"POST", "/sandboxes/{id}/snapshots", AUTH_KEY, WAITS_FOR_JOB, e2b_serve_snapshot},
    {"GET", "/snapshots", AUTH_KEY, WAITS_FOR_DATABASE, e2b_serve_list_snapshots},

    {"GET", "/templates/aliases/{id}", AUTH_KEY, WAITS_FOR_DATABASE, e2b_serve_find_template},
    {"GET", "/sandboxes/metrics", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/sandboxes/{id}/metrics", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/sandboxes/{id}/logs", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/v2/sandboxes/{id}/logs", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"PUT", "/sandboxes/{id}/network", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"POST", "/v3/templates", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/v2/templates", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/v2/templates/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/templates/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"POST", "/templates/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/volumes", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"POST", "/volumes", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/volumes/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"DELETE", "/volumes/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/secrets", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"POST", "/secrets", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/secrets/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"POST", "/secrets/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"DELETE", "/secrets/{id}", AUTH_KEY, WAITS_NEVER, refuse_feature},
    {"GET", "/files", AUTH_OPEN, WAITS_NEVER, refuse_feature},
    {"POST", "/files", AUTH_OPEN, WAITS_NEVER, refuse_feature},

    {"GET", "/sandboxes/{id}", AUTH_KEY, WAITS_FOR_DATABASE, e2b_serve_info},
    {"DELETE", "/sandboxes/{id}", AUTH_KEY, WAITS_FOR_DATABASE, e2b_serve_kill},
    {"DELETE", "/templates/{id}", AUTH_KEY, WAITS_FOR_DATABASE, e2b_serve_delete_snapshot},
};

/* The SDK does not work without a key, so under --no-auth one that is unknown counts as none. */
static struct span find_key(const struct request *request)
{
    struct span key = sandq_find_key(request);
    if (request->config->gateway.no_auth && !auth_find_key(request->services->auth, key))
        return (struct span){0};
    return key;
}

static void answer_error(struct request *request, const struct http_error *error)
{
    static const struct http_error not_found = {
        .status = 404,
        .code = "sandbox_not_found",
        .message = "the sandbox was not found: it was killed, or its time is up",
    };
    e2b_answer_error(request, e2b_error_is_of_dead_sandbox(error) ? &not_found : error);
}

const struct protocol e2b_control_protocol = {
    .routes = control_routes,
    .route_count = ARRAY_LEN(control_routes),
    .find_key = find_key,
    .answer_error = answer_error,
};

static void answer_healthy(struct request *request, const struct gateway_services *services)
{
    (void)services;
    request_answer(request, 204, "text/plain", (struct buf){0});
}

static void refuse_path(struct request *request, const struct gateway_services *services)
{
    (void)services;
    request_fail(request, NULL, 501, "not_supported",
                 "this call is not supported; docs/e2b.md lists those that are");
}

/* The look-up refuses other ports by name. */
static const struct route health_routes[] = {
    {"GET", "/health", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, answer_healthy},
    {"GET", "/", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, refuse_path},
    {"GET", "/{id}", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, refuse_path},
    {"POST", "/{id}", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, refuse_path},
};

const struct protocol e2b_health_protocol = {
    .routes = health_routes,
    .route_count = ARRAY_LEN(health_routes),
    .find_key = sandq_find_key,
    .answer_error = e2b_answer_error,
    .look_up = e2b_look_up_with_token,
    .needs_sandbox_header = true,
};
