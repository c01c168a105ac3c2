#include "gateway/request_checks.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/auth.h"
#include "gateway/db_threads.h"
#include "gateway/pending_jobs.h"
#include "gateway/routes.h"

#define SKIPPED_BODY_BYTES (64 * KIB)
#define SMALL_RESULT_BYTES (16 * KIB)

static bool is_chunked(const struct request *request)
{
    return request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

static size_t declared_length(const struct request *request)
{
    return strtoull(request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH) ?: "0", NULL, 10);
}

bool body_is_worth_skipping(const struct request *request)
{
    return !is_chunked(request) && declared_length(request) <= SKIPPED_BODY_BYTES &&
           !request_header(request, MHD_HTTP_HEADER_EXPECT);
}

static struct span trimmed(const char *text)
{
    struct span span = span_of(text + strspn(text, " \t"));
    while (span.len && strchr(" \t", span.data[span.len - 1]))
        span.len--;
    return span;
}

static struct span key_of(const struct request *request)
{
    static const char scheme[] = "Bearer ";
    const char *key = request_header(request, "X-API-Key");
    const char *authorization = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!key && authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0)
        key = authorization + strlen(scheme);
    return key ? trimmed(key) : (struct span){0};
}

static bool may_go_without_key(const struct request *request)
{
    const struct gateway *gateway = request->gateway;
    const struct sockaddr *address =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    return gateway->config->gateway.no_auth || (request->route->auth == AUTH_KEY_OR_ADDRESS &&
                                                auth_knows_address(gateway->auth, address));
}

static bool authenticate(struct request *request)
{
    const struct gateway *gateway = request->gateway;
    if (request->route->auth == AUTH_OPEN)
        return true;
    struct span key = key_of(request);
    if (key.data)
        request->tenant = auth_tenant_of_key(gateway->auth, key);
    /* With no key to forget, any web page could make a visitor's browser run code here. */
    else if (may_go_without_key(request) && !request_header(request, "Origin"))
        request->tenant = gateway->config->gateway.keyless_tenant;
    if (request->tenant)
        return true;
    request_fail(request, NULL, MHD_HTTP_UNAUTHORIZED, "unauthorized", "%s",
                 key.data ? "the API key is wrong; ask the operator for one"
                          : "send an API key, as `X-API-Key: KEY` or `Authorization: Bearer KEY`");
    request_add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    return false;
}

static size_t budget_of(const struct config *config)
{
    return MAX(config->gateway.max_buffered_mb * MIB, config_max_message(config));
}

/* Only results take the count past its bound, and then by one of them at most. A padded request
 * cannot be told to come back, so it may use a reserve as large as the budget. */
bool has_room_for_result(const struct request *request, size_t bytes)
{
    const struct gateway *gateway = request->gateway;
    size_t most = budget_of(gateway->config) * (request->padded ? 2 : 1);
    return bytes <= SMALL_RESULT_BYTES || gateway->buffered_bytes <= most;
}

bool admit_result(struct request *request, const char *id, size_t bytes)
{
    if (has_room_for_result(request, bytes))
        return true;
    request_fail(request, id, MHD_HTTP_TOO_MANY_REQUESTS, "too_many_requests",
                 "the job has its result, but the gateway holds as many bytes as "
                 "gateway.max_buffered_mb allows; fetch it from /v1/jobs/{id} shortly");
    return false;
}

static bool has_room_for(struct request *request, size_t more_bytes)
{
    const struct config *config = request->gateway->config;
    size_t most = config_max_message(config);
    if (more_bytes > most - request->body.len)
        request_fail(request, NULL, 413, "too_large",
                     "the body is larger than %u MiB; send less, or have the operator raise "
                     "queue.max_message_mb",
                     config->queue.max_message_mb);
    else if (request->gateway->buffered_bytes + more_bytes > budget_of(config))
        request_fail(request, NULL, MHD_HTTP_TOO_MANY_REQUESTS, "too_many_requests",
                     "the gateway holds as many bytes as gateway.max_buffered_mb allows; try again "
                     "shortly");
    return !request->status;
}

/* Waiting jobs give the desk errands too, and those alone must not shut a look-up out. */
static bool is_full(const struct gateway *gateway, const struct route *route)
{
    size_t jobs = pending_jobs_count(gateway->pending_jobs);
    size_t most = gateway->config->gateway.max_waiting;
    return route->waits == WAITS_FOR_JOB ? jobs >= most
                                         : db_threads_load(gateway->db_threads) > jobs + most;
}

bool admit_work(struct request *request)
{
    const struct gateway *gateway = request->gateway;
    if (request->route->waits == WAITS_NEVER)
        return true;
    if (gateway->draining)
        request_fail(request, NULL, MHD_HTTP_SERVICE_UNAVAILABLE, "stopping",
                     "this gateway is stopping; try again");
    else if (is_full(gateway, request->route))
        request_fail(request, NULL, MHD_HTTP_TOO_MANY_REQUESTS, "too_many_requests",
                     "%u requests are waiting, which is gateway.max_waiting; try again shortly",
                     gateway->config->gateway.max_waiting);
    return !request->status;
}

bool admit_request(struct request *request, const char *method, const char *path)
{
    size_t length = is_chunked(request) ? 0 : declared_length(request);
    request->body.max = is_chunked(request) ? config_max_message(request->gateway->config) : length;
    return route_find(request, method, path) && authenticate(request) &&
           (request->route->waits == WAITS_NEVER || has_room_for(request, length)) &&
           admit_work(request);
}

void admit_body(struct request *request, struct span piece)
{
    if (request->route->waits != WAITS_FOR_JOB)
        return;
    if (has_room_for(request, piece.len))
        buf_add_span(&request->body, piece);
    else
        buf_free(&request->body);
    request_recount(request);
}
