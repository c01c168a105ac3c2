#include "gateway/api/sandq/sandq.h"

#include <string.h>

#include "common/json_write.h"
#include "gateway/api/sandq/handlers.h"

static const struct route routes[] = {
    {"POST", "/v1/jobs", AUTH_KEY, WAITS_FOR_JOB, serve_post_job},
    {"GET", "/v1/jobs/{id}", AUTH_KEY, WAITS_FOR_DATABASE, serve_get_job},
    {"DELETE", "/v1/jobs/{id}", AUTH_KEY, WAITS_FOR_DATABASE, serve_cancel_job},
    {"POST", "/v1/blobs", AUTH_KEY, WAITS_FOR_UPLOAD, serve_post_blob},
    {"GET", "/v1/blobs/{blob}", AUTH_KEY, WAITS_FOR_DATABASE, serve_get_blob},
    {"DELETE", "/v1/blobs/{blob}", AUTH_KEY, WAITS_FOR_DATABASE, serve_delete_blob},
    {"GET", "/v1/snapshots", AUTH_KEY, WAITS_FOR_DATABASE, serve_list_snapshots},
    {"DELETE", "/v1/snapshots/{snapshot}", AUTH_KEY, WAITS_FOR_DATABASE, serve_delete_snapshot},
    {"POST", "/execute", AUTH_KEY, WAITS_FOR_JOB, serve_execute},
    {"GET", "/v1/key", AUTH_ANY_KEY, WAITS_NEVER, serve_key},
    {"GET", "/v1/languages", AUTH_ANY_KEY, WAITS_NEVER, serve_languages},
    {"GET", "/v1/tools", AUTH_KEY, WAITS_NEVER, serve_tools},
    {"GET", "/healthz", AUTH_OPEN, WAITS_NEVER, serve_health},
    {"GET", "/metrics", AUTH_OPEN, WAITS_NEVER, serve_metrics},
    {"GET", "/openapi.json", AUTH_OPEN, WAITS_NEVER, serve_openapi},
};

const struct protocol sandq_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .find_key = sandq_find_key,
    .answer_error = sandq_answer_error,
};

static struct span trimmed(const char *text)
{
    struct span span = span_of(text + strspn(text, " \t"));
    while (span.len && strchr(" \t", span.data[span.len - 1]))
        span.len--;
    return span;
}

struct span sandq_find_key(const struct request *request)
{
    static const char scheme[] = "Bearer ";
    const char *key = request_header(request, "X-API-Key");
    if (key)
        return trimmed(key);
    const char *authorization = request_header(request, "Authorization");
    if (authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0)
        return trimmed(authorization + strlen(scheme));
    return (struct span){0};
}

static struct buf error_body(const struct http_error *error)
{
    if (error->result) {
        struct buf copy = {.max = error->result->json.len};
        buf_add_span(&copy, error->result->json);
        return copy;
    }
    struct buf body = {.max = 16 * KIB};
    json_open_object(&body, NULL);
    if (error->job_id)
        json_put_text(&body, "id", error->job_id);
    json_open_object(&body, "error");
    json_put_text(&body, "code", error->code);
    json_put_text(&body, "message", error->message);
    json_close_object(&body);
    json_close_object(&body);
    return body;
}

void sandq_answer_error(struct request *request, const struct http_error *error)
{
    struct buf body = error_body(error);
    if (request->is_streaming) {
        request_end_events(request, "error", buf_span(&body));
        buf_free(&body);
    } else {
        request_answer_json(request, error->status, body);
    }
}
