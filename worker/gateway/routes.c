#include "gateway/routes.h"

#include <microhttpd.h>
#include <string.h>

#include "client/tool_schema.h"
#include "common/json_write.h"
#include "common/suggest.h"
#include "common/version.h"
#include "gateway/api/sandq/openapi.h"
#include "gateway/broker_thread.h"
#include "gateway/metrics.h"
#include "gateway/submit.h"

static void serve_health(struct request *request)
{
    const struct gateway *gateway = request->gateway;
    bool blocked = gateway->has_broker && broker_thread_is_blocked(gateway->broker_thread);
    const char *state = "running";
    if (gateway->draining)
        state = "draining";
    else if (!gateway->has_broker || blocked)
        state = "paused";
    struct buf out = {.max = KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "state", state);
    json_put_bool(&out, "broker", gateway->has_broker);
    json_put_bool(&out, "broker_blocked", blocked);
    json_put_text(&out, "version", SANDQ_VERSION);
    json_close_object(&out);
    request_answer_json(request, strcmp(state, "running") == 0 ? 200 : 503, out);
}

static void serve_metrics(struct request *request)
{
    struct buf out = {.max = MIB};
    gateway_metrics_write(request->gateway, &out);
    request_answer(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", out);
}

static void serve_openapi(struct request *request)
{
    struct buf out = {.max = MIB};
    openapi_write(request->gateway->config, &out);
    request_answer_json(request, MHD_HTTP_OK, out);
}

static void put_language(struct buf *out, const struct language *language)
{
    json_open_object(out, NULL);
    json_put_text(out, "name", language->name);
    json_put_texts(out, "aliases", language->aliases);
    json_put_text(out, "file", language->file);
    json_put_text(out, "image", language->image);
    json_put_bool(out, "compiled", language->compile.count);
    json_close_object(out);
}

static void serve_languages(struct request *request)
{
    const struct rows *languages = &request->gateway->config->languages;
    struct buf out = {.max = 8 * MIB};
    json_open_array(&out, NULL);
    for (size_t i = 0; i < languages->count; i++)
        put_language(&out, languages->items[i]);
    json_close_array(&out);
    request_answer_json(request, MHD_HTTP_OK, out);
}

static void serve_tools(struct request *request)
{
    struct error err = {0};
    struct buf out = {.max = 8 * MIB};
    if (tools_write(request->gateway->config, ceilings_of(request).timeout_ms,
                    request_query(request, "format"), &out, &err))
        request_answer_json(request, MHD_HTTP_OK, out);
    else
        request_refuse(request, &err);
}

const struct route routes[ROUTE_COUNT] = {
    {"POST", "/v1/jobs", AUTH_KEY, WAITS_FOR_JOB, .handle = serve_post_job},
    {"GET", "/v1/jobs/{id}", AUTH_KEY, WAITS_FOR_DATABASE, .handle = serve_get_job},
    {"DELETE", "/v1/jobs/{id}", AUTH_KEY, WAITS_FOR_DATABASE, .handle = serve_cancel_job},
    {"POST", "/execute", AUTH_KEY, WAITS_FOR_JOB, .handle = serve_execute},
    {"POST", "/run_code", AUTH_KEY_OR_ADDRESS, WAITS_FOR_JOB, .handle = serve_run_code,
     .answer_error = answer_run_code_error, .retries_as_new_job = true},
    {"GET", "/v1/languages", AUTH_KEY, WAITS_NEVER, .handle = serve_languages},
    {"GET", "/v1/tools", AUTH_KEY, WAITS_NEVER, .handle = serve_tools},
    {"GET", "/healthz", AUTH_OPEN, WAITS_NEVER, .handle = serve_health},
    {"GET", "/metrics", AUTH_OPEN, WAITS_NEVER, .handle = serve_metrics},
    {"GET", "/openapi.json", AUTH_OPEN, WAITS_NEVER, .handle = serve_openapi},
};

/* Returns the path's id, "" if the route has none, or NULL if the path is not this route's. */
static const char *match(const struct route *route, const char *path)
{
    size_t len = strcspn(route->path, "{");
    if (strncmp(route->path, path, len) != 0 || !route->path[len] != !path[len])
        return NULL;
    return path + len;
}

bool route_find(struct request *request, const char *method, const char *path)
{
    /* The library leaves the body out by itself. */
    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    struct suggestion suggestion = {.given = path};
    AUTO_BUF struct buf allowed = {.max = KIB};
    for (const struct route *route = routes; route < routes + ROUTE_COUNT; route++) {
        request->id = match(route, path);
        if (request->id && strcmp(route->method, wanted) == 0) {
            request->route = route;
            return true;
        }
        if (request->id)
            buf_printf(&allowed, "%s%s", allowed.len ? ", " : "", route->method);
    }
    if (allowed.len) {
        request_fail(request, NULL, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
                     "this path takes %s", buf_text(&allowed));
        request_add_header(request, MHD_HTTP_HEADER_ALLOW, buf_text(&allowed));
        return false;
    }
    for (size_t i = 0; i < ROUTE_COUNT; i++)
        suggestion_offer(&suggestion, routes[i].path);
    request_fail(request, NULL, MHD_HTTP_NOT_FOUND, "not_found",
                 "there is no such path; did you mean %s? /openapi.json lists them",
                 suggestion.name);
    return false;
}
