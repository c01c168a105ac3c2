/* Makes a sandbox from a template or a snapshot. */
#include <string.h>

#include "common/json_write.h"
#include "gateway/api/e2b/body.h"
#include "gateway/api/e2b/describe.h"
#include "gateway/api/e2b/handlers.h"
#include "gateway/api/e2b/network.h"
#include "gateway/api/e2b/open.h"
#include "gateway/api/e2b/sandbox.h"
#include "gateway/api/reserved_names.h"
#include "job/open_request.h"

#define MOST_METADATA_BYTES (32 * KIB)
#define DISPLAY_PRINTS "SANDQ_DISPLAY_PRINTS"

enum {
    TEMPLATE,
    TIMEOUT,
    CPUS,
    MEMORY,
    AUTO_PAUSE,
    AUTO_PAUSE_MEMORY,
    AUTO_RESUME,
    RETENTION,
    SECURE,
    INTERNET,
    NETWORK,
    METADATA,
    ENV,
    MCP,
    IAM,
    VOLUMES,
    FIELD_COUNT
};
static const char *const fields[FIELD_COUNT] = {
    [TEMPLATE] = "templateID",
    [TIMEOUT] = "timeout",
    [CPUS] = "cpuCount",
    [MEMORY] = "memoryMB",
    [AUTO_PAUSE] = "autoPause",
    [AUTO_PAUSE_MEMORY] = "autoPauseMemory",
    [AUTO_RESUME] = "autoResume",
    [RETENTION] = "pausedRetentionSeconds",
    [SECURE] = "secure", /* Every sandbox has a token. */
    [INTERNET] = "allow_internet_access",
    [NETWORK] = "network",
    [METADATA] = "metadata",
    [ENV] = "envVars",
    [MCP] = "mcp",
    [IAM] = "iam",
    [VOLUMES] = "volumeMounts",
};

static bool check_supported(struct e2b_body *body)
{
    static const char *const refusals[FIELD_COUNT] = {
        [MCP] = "MCP gateways",
        [IAM] = "workload identities and secrets",
        [VOLUMES] = "volumes",
    };
    for (int i = MCP; i < FIELD_COUNT; i++)
        if (body->values[i].data && !span_is(body->values[i], "[]"))
            return error_set(&body->err, ERR_INVALID, "%s: %s are not supported; leave it out",
                             fields[i], refusals[i]);
    return e2b_body_keeps_memory(body, AUTO_PAUSE_MEMORY);
}

static bool read_metadata(struct e2b_body *body, struct span *metadata)
{
    *metadata = body->values[METADATA].data ? body->values[METADATA] : span_of("{}");
    if (metadata->len > MOST_METADATA_BYTES)
        return error_set(&body->err, ERR_INVALID, "metadata: is over %zu KiB; send less",
                         MOST_METADATA_BYTES / KIB);
    bool ok = field_has_type(&body->in, *metadata, JSON_OBJECT);
    struct span text = {0};
    for (struct json_members member = {.rest = *metadata}; ok && json_next(&member);)
        ok = field_text(&body->in, member.key, &text) && field_text(&body->in, member.value, &text);
    return ok || error_wrap(&body->err, "metadata, an object of strings");
}

static bool read_auto_resume(struct e2b_body *body, bool *enabled)
{
    static const char *const names[] = {"enabled"};
    struct span value = {0};
    return !body->values[AUTO_RESUME].data ||
           (field_split_object(&body->in, body->values[AUTO_RESUME], names, &value, 1) &&
            field_bool(&body->in, value, enabled)) ||
           error_wrap(&body->err, "autoResume");
}

static bool read_terms(struct e2b_body *body, struct e2b_terms *terms)
{
    *terms = (struct e2b_terms){.template = "base", .timeout_s = E2B_DEFAULT_TIMEOUT_S};
    if (!field_name(&body->in, body->values[TEMPLATE], &terms->template))
        return error_wrap(&body->err, "templateID");
    return read_metadata(body, &terms->metadata) &&
           e2b_body_timeout(body, TIMEOUT, 1, &terms->timeout_s) &&
           e2b_body_retention(body, RETENTION, &terms->retention_s) &&
           e2b_body_bool(body, AUTO_PAUSE, &terms->auto_pause) &&
           read_auto_resume(body, &terms->auto_resume);
}

static bool put_env(struct e2b_body *body, struct buf *out)
{
    struct span env = body->values[ENV];
    if (!field_has_type(&body->in, env, JSON_OBJECT))
        return error_wrap(&body->err, "envVars");
    json_open_object(out, "env");
    /* The SDK has a display among the results, and does not expect it in stdout too. */
    if (!json_get(env, DISPLAY_PRINTS).data)
        json_put_text(out, DISPLAY_PRINTS, "0");
    for (struct json_members member = {.rest = env}; json_next(&member);)
        json_put_member(out, member.key, member.value);
    json_close_object(out);
    return true;
}

static void put_template(const struct e2b_template *template, struct buf *out)
{
    json_put_text(out, "language", template->language);
    json_put_text(out, "home", E2B_HOME);
    if (is_set(template->image))
        json_put_text(out, "image", template->image);
    if (template->dependencies.count)
        json_put_texts(out, "dependencies", template->dependencies);
}

/* A name that is no template's is a snapshot's. */
static bool write_settings(struct e2b_body *body, const char *name, struct buf *out)
{
    const struct request *request = body->request;
    const struct e2b_template *template = rows_find(&request->config->e2b.templates, name);
    struct limits limits = template ? template->limits : (struct limits){0};
    bool wants_internet = true;
    json_open_object(out, NULL);
    if (!e2b_body_resources(body, CPUS, MEMORY, &limits) ||
        !e2b_body_bool(body, INTERNET, &wants_internet) || !put_env(body, out))
        return false;
    struct e2b_network_wish wish = {
        .is_closed = !wants_internet || (template && template->offline),
        .rules = body->values[NETWORK],
    };
    if (!e2b_put_network(&body->in, wish, access_find_tenant(request->config, request->tenant),
                         out))
        return error_wrap(&body->err, "network");
    e2b_put_limits(request, &limits, out);
    if (template)
        put_template(template, out);
    else
        json_put_text(out, "from", name);
    json_close_object(out);
    return !out->overflowed || error_set(&body->err, ERR_TOO_LARGE, "envVars: is too large");
}

static void refuse_template(struct request *request, const char *name)
{
    const struct rows *templates = &request->config->e2b.templates;
    AUTO_BUF struct buf names = {.max = KIB / 2};
    for (size_t i = 0; i < templates->count; i++)
        buf_printf(&names, "%s%s", i ? ", " : "",
                   ((const struct e2b_template *)templates->items[i])->name);
    request_fail(request, NULL, 404, "template_not_found",
                 "the template \"%.100s\" was not found; name a snapshot, or one of the operator's "
                 "e2b.templates: %s",
                 name, buf_text(&names));
}

/* The row is gone before the answer, so that a retry with the same key starts afresh. */
static void answer_failure(struct request *request, struct e2b_call *call)
{
    call->opening = NULL;
    if (strcmp(call->failure.code, "snapshot_not_found") == 0)
        refuse_template(request,
                        json_string(json_get(call->settings, "from"), &request->arena).data);
    else
        request_answer_error(request, call->failure);
}

static void on_opened(struct request *request, struct e2b_call *call)
{
    (void)request;
    if (call->failure.status)
        e2b_call_change(call, (struct e2b_change){.kind = E2B_NOT_OPENED, .subject = call->opening},
                        answer_failure);
    else
        e2b_answer_with_sandbox(call, 201);
}

/* The row may be that of an earlier request with the same Idempotency-Key. */
static void on_added(struct request *request, struct e2b_call *call)
{
    const struct e2b_row *row = &call->row;
    struct e2b_identity identity;
    const char *tenant = NULL;
    if (row->state == E2B_DEAD) {
        request_fail(request, NULL, 503, "sandbox_changed",
                     "the sandbox of this Idempotency-Key has just ended; try again");
    } else if (!e2b_row_unseal(request, row, &identity, &tenant) ||
               (!row->was_changed && !span_is(span_of(row->request_hash), call->own))) {
        request_fail(request, NULL, 422, "key_reused",
                     "this Idempotency-Key was used for another request; choose a new one");
    } else {
        e2b_call_set_id(call, identity.id);
        if (row->state == E2B_STARTING)
            e2b_open(call, on_opened);
        else
            e2b_answer_with_sandbox(call, 201);
    }
}

static char *hash_of(struct request *request, struct span text)
{
    char *hex = arena_alloc(&request->arena, SHA256_HEX_SIZE);
    sha256_hex(text, hex);
    return hex;
}

void e2b_serve_create(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct e2b_body body;
    struct e2b_terms terms;
    struct buf *settings = &request->route_state;
    settings->max = config_max_message(request->config);
    if (!e2b_body_read(&body, request, fields, FIELD_COUNT) || !check_supported(&body) ||
        !read_terms(&body, &terms) || !write_settings(&body, terms.template, settings)) {
        e2b_body_refuse(&body);
        return;
    }
    if (is_reserved_name(terms.template) ||
        starts_with(terms.template, AUTOMATIC_CHECKPOINT_PREFIX)) {
        refuse_template(request, terms.template);
        return;
    }
    struct e2b_call *call = e2b_call_begin(request, "");
    call->settings = buf_span(settings);
    call->timeout_s = terms.timeout_s;
    const char *retry_key = request_header(request, "Idempotency-Key");
    if (retry_key) {
        retry_key = hash_of(request, span_of(retry_key));
        call->own = hash_of(request, buf_span(&request->body));
    }
    e2b_call_add(call, &terms, retry_key, call->own, on_added);
}
