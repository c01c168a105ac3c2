/* The routes that describe this gateway: its keys, languages, tools, health and metrics. */
#include <string.h>

#include "client/tool_schema.h"
#include "common/json_write.h"
#include "common/version.h"
#include "gateway/api/sandq/handlers.h"
#include "gateway/auth.h"
#include "gateway/broker_thread.h"
#include "gateway/metrics.h"
#include "gateway/pending_jobs.h"
#include "gateway/runtimes.h"

void serve_key(struct request *request, const struct gateway_services *services)
{
    (void)services;
    const struct known_key *key = request->key;
    struct buf out = {.max = 4 * KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "tenant", request->tenant);
    json_put_bool(&out, "reads_audit", key && key->reads_audit);
    json_put_bool(&out, "runs_jobs", !key || !key->is_read_only);
    json_close_object(&out);
    request_answer_json(request, 200, out);
}

static void put_runtime(struct buf *out, const struct request *request, const struct language *row)
{
    struct runtime runtime = runtime_of(request, row);
    json_put_text(out, "version", runtime.version);
    json_put_text(out, "image", row->image);
    json_put_bool(out, "missing", runtime.is_missing);
}

static void put_language(struct buf *out, const struct request *request,
                         const struct language *language)
{
    json_open_object(out, NULL);
    json_put_text(out, "name", language->name);
    json_put_texts(out, "aliases", language->aliases);
    json_put_text(out, "file", language->file);
    json_put_bool(out, "compiled", language->compile.count > 0);
    put_runtime(out, request, language);
    json_open_array(out, "versions");
    for (const struct language *row = language; row; row = row->next_version) {
        json_open_object(out, NULL);
        put_runtime(out, request, row);
        json_close_object(out);
    }
    json_close_array(out);
    json_close_object(out);
}

void serve_languages(struct request *request, const struct gateway_services *services)
{
    const struct rows *languages = &services->config->languages;
    struct buf out = {.max = 8 * MIB};
    json_open_array(&out, NULL);
    for (size_t i = 0; i < languages->count; i++)
        put_language(&out, request, languages->items[i]);
    json_close_array(&out);
    request_answer_json(request, 200, out);
}

void serve_tools(struct request *request, const struct gateway_services *services)
{
    struct error err = {0};
    struct buf out = {.max = 8 * MIB};
    if (tool_schema_write(services->config, buf_span(&services->state->runtimes.reports),
                          request_ceilings(request).timeout_ms, request_query(request, "format"),
                          &out, &err))
        request_answer_json(request, 200, out);
    else
        request_answer_error(request, http_error_of_bad_request(&err));
}

void serve_health(struct request *request, const struct gateway_services *services)
{
    bool has_broker = services->state->has_broker;
    bool blocked = has_broker && broker_thread_is_blocked(services->broker_thread);
    const char *state = "running";
    if (services->state->draining)
        state = "draining";
    else if (!has_broker || blocked)
        state = "paused";
    struct buf out = {.max = KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "state", state);
    json_put_bool(&out, "broker", has_broker);
    json_put_bool(&out, "broker_blocked", blocked);
    json_put_text(&out, "version", SANDQ_VERSION);
    json_close_object(&out);
    request_answer_json(request, strcmp(state, "running") == 0 ? 200 : 503, out);
}

void serve_metrics(struct request *request, const struct gateway_services *services)
{
    struct gateway_gauges gauges = {
        .pending_jobs = pending_jobs_count(services->pending_jobs),
        .connections = services->connections->count,
        .buffered_bytes = services->state->buffered_bytes,
        .has_broker = services->state->has_broker,
    };
    struct buf out = {.max = MIB};
    gateway_metrics_write(services->metrics, gauges, &out);
    request_answer(request, 200, "text/plain; version=0.0.4; charset=utf-8", out);
}
