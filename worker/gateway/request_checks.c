#include "gateway/request_checks.h"

#include <microhttpd.h>

#include "gateway/api/protocols.h"
#include "gateway/auth.h"
#include "gateway/buffer_limit.h"
#include "gateway/cors.h"
#include "gateway/db_threads.h"
#include "gateway/pending_jobs.h"
#include "gateway/routes.h"

/* A browser asks this, with no key, before it lets a page send its own request. */
static bool is_preflight(const struct request *request, const char *method)
{
    return span_is(span_of(method), "OPTIONS") && request_header(request, "Origin") &&
           request_header(request, "Access-Control-Request-Method");
}

static void answer_preflight(struct request *request, const char *allowed_methods)
{
    const char *headers = request_header(request, "Access-Control-Request-Headers");
    if (cors_trust(&request->config->gateway, request_header(request, "Origin")) ==
        ORIGIN_UNKNOWN) {
        request_fail(request, NULL, 403, "origin_not_allowed",
                     "pages of this origin may not call the gateway; have the operator add it to "
                     "gateway.cors_origins");
        return;
    }
    request_answer(request, 204, "text/plain", (struct buf){0});
    request_add_header(request, "Access-Control-Allow-Methods", allowed_methods);
    request_add_header(request, "Access-Control-Max-Age", "7200");
    if (is_set(headers))
        request_add_header(request, "Access-Control-Allow-Headers", headers);
}

static bool check_route(struct request *request, const char *method, const char *path)
{
    struct route_query query = {
        .config = request->config,
        .method = method,
        .path = path,
        .has_sandbox_header = request_header(request, SANDBOX_HEADER) != NULL,
    };
    struct route_match match = route_find(gateway_protocols, query);
    request->protocol = match.protocol;
    request->route = match.route;
    request->path_id = match.path_id.len ? arena_copy(&request->arena, match.path_id) : "";
    if (match.second_path_id.len)
        request->second_path_id = arena_copy(&request->arena, match.second_path_id);
    request->is_head = span_is(span_of(method), "HEAD");
    if (match.route)
        return true;
    if (is_set(match.allowed_methods) && is_preflight(request, method)) {
        answer_preflight(request, match.allowed_methods);
    } else if (is_set(match.allowed_methods)) {
        request_fail(request, NULL, 405, "method_not_allowed", "this path takes %s",
                     match.allowed_methods);
        request_add_header(request, MHD_HTTP_HEADER_ALLOW, match.allowed_methods);
    } else {
        request_fail(request, NULL, 404, "not_found",
                     "there is no such path; did you mean %s? /openapi.json lists them",
                     match.nearest_path);
    }
    return false;
}

static bool may_go_without_key(const struct request *request, const struct auth *auth)
{
    /* With no key to forget, any web page could make a visitor's browser run code here. */
    const char *origin = request_header(request, "Origin");
    if (origin && cors_trust(&request->config->gateway, origin) != ORIGIN_NAMED)
        return false;
    if (request->config->gateway.no_auth)
        return true;
    const struct sockaddr *address =
        MHD_get_connection_info(request->mhd_connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    return request->route->auth == AUTH_KEY_OR_ADDRESS && auth_is_keyless_address(auth, address);
}

static bool check_key(struct request *request, const struct auth *auth)
{
    if (request->route->auth == AUTH_OPEN || request->route->auth == AUTH_BY_LOOK_UP)
        return true;
    struct span key = request->protocol->find_key(request);
    request->key = auth_find_key(auth, key);
    if (request->key)
        request->tenant = request->key->tenant;
    else if (!key.data && may_go_without_key(request, auth))
        request->tenant = request->config->gateway.keyless_tenant;
    if (request->tenant)
        return true;
    request_fail(request, NULL, 401, "unauthorized", "%s",
                 key.data ? "the API key is wrong; ask the operator for one"
                          : "send an API key, as `X-API-Key: KEY` or `Authorization: Bearer KEY`");
    request_add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    return false;
}

static bool serves_read_only_key(const struct route *route)
{
    return route->auth == AUTH_ANY_KEY ||
           (route->auth == AUTH_AUDIT && route->waits != WAITS_FOR_JOB);
}

static bool check_rights(struct request *request)
{
    const struct known_key *key = request->key;
    if (request->route->auth == AUTH_AUDIT && !(key && key->reads_audit)) {
        request_fail(request, NULL, 403, "audit_not_allowed",
                     "the audit needs a key that has `audit = true` in gateway.keys, or "
                     "SANDQ_AUDIT_KEY; ask the operator for one");
        return false;
    }
    if (key && key->is_read_only && !serves_read_only_key(request->route)) {
        request_fail(request, NULL, 403, "read_only_key",
                     "this key may only read the audit; ask the operator for one that runs jobs");
        return false;
    }
    return true;
}

static bool check_length(struct request *request)
{
    if (request->route->waits == WAITS_NEVER || request->route->waits == WAITS_FOR_UPLOAD)
        return true;
    size_t length = request_declared_length(request);
    request->body.max = request_is_chunked(request) ? config_max_message(request->config) : length;
    return buffer_limit_check_body(request, length);
}

static bool is_full(const struct gateway_services *services, const struct route *route)
{
    size_t jobs = pending_jobs_count(services->pending_jobs);
    size_t most = services->config->gateway.max_waiting;
    if (route->waits == WAITS_FOR_JOB)
        return jobs >= most;
    /* Pending jobs make database requests too, and those alone must not shut a look-up out. */
    return db_threads_load(services->db_threads) > jobs + most;
}

bool request_check_capacity(struct request *request, const struct gateway_services *services)
{
    if (request->route->waits == WAITS_NEVER)
        return true;
    if (services->state->draining) {
        request_fail(request, NULL, 503, "stopping", "this gateway is stopping; try again");
        return false;
    }
    if (is_full(services, request->route)) {
        request_fail(request, NULL, 429, "too_many_requests",
                     "%u requests are waiting, which is gateway.max_waiting; try again shortly",
                     services->config->gateway.max_waiting);
        return false;
    }
    return true;
}

bool request_check_headers(struct request *request, const struct gateway_services *services,
                           const char *method, const char *path)
{
    return check_route(request, method, path) && check_key(request, services->auth) &&
           check_rights(request) && check_length(request) &&
           request_check_capacity(request, services);
}
