/* The calls that read or change the state of one sandbox. */
#include "common/json_write.h"
#include "gateway/api/e2b/body.h"
#include "gateway/api/e2b/describe.h"
#include "gateway/api/e2b/handlers.h"
#include "gateway/api/e2b/open.h"

static void change_sandbox(struct request *request, struct e2b_change change, e2b_next *next)
{
    e2b_call_change(e2b_call_begin(request, request->path_id), change, next);
}

static void answer_done(struct request *request)
{
    request_answer(request, 204, "text/plain", (struct buf){0});
}

static void answer_change(struct request *request, struct e2b_call *call)
{
    if (call->row.was_changed || e2b_check_running(call))
        answer_done(request);
}

static void answer_info(struct request *request, struct e2b_call *call)
{
    if (call->row.state == E2B_RUNNING || call->row.state == E2B_PAUSED)
        e2b_answer_with_sandbox(call, 200);
    else
        e2b_fail_as_dead(request);
}

void e2b_serve_info(struct request *request, const struct gateway_services *services)
{
    (void)services;
    change_sandbox(request, (struct e2b_change){.kind = E2B_READ}, answer_info);
}

void e2b_serve_kill(struct request *request, const struct gateway_services *services)
{
    (void)services;
    change_sandbox(request, (struct e2b_change){.kind = E2B_KILL}, answer_change);
}

void e2b_serve_timeout(struct request *request, const struct gateway_services *services)
{
    (void)services;
    static const char *const fields[] = {"timeout"};
    struct e2b_change change = {.kind = E2B_TIMEOUT};
    struct e2b_body body;
    if (!e2b_body_read(&body, request, fields, 1) ||
        !e2b_body_timeout(&body, 0, 0, &change.seconds))
        e2b_body_refuse(&body);
    else if (!body.values[0].data)
        request_fail(request, NULL, 400, "invalid_request", "timeout: is required, in seconds");
    else
        change_sandbox(request, change, answer_change);
}

void e2b_serve_retention(struct request *request, const struct gateway_services *services)
{
    (void)services;
    static const char *const fields[] = {"pausedRetentionSeconds"};
    struct e2b_change change = {.kind = E2B_RETAIN};
    struct e2b_body body;
    if (e2b_body_read(&body, request, fields, 1) && e2b_body_retention(&body, 0, &change.seconds))
        change_sandbox(request, change, answer_change);
    else
        e2b_body_refuse(&body);
}

/* Connecting. */

static void answer_connected(struct request *request, struct e2b_call *call)
{
    (void)request;
    if (e2b_check_running(call))
        e2b_answer_with_sandbox(call, call->after_open ? 201 : 200);
}

/* A sandbox whose key has been removed passes to the caller's, and so gets a new token. */
static void on_resumed(struct request *request, struct e2b_call *call)
{
    struct e2b_identity identity;
    const char *tenant = NULL;
    if (call->row.state != E2B_RUNNING || e2b_row_unseal(request, &call->row, &identity, &tenant))
        answer_connected(request, call);
    else
        e2b_call_reseal(call, answer_connected);
}

void e2b_serve_connect(struct request *request, const struct gateway_services *services)
{
    (void)services;
    enum { TIMEOUT, KEEPS_MEMORY, CPUS, MEMORY };
    static const char *const fields[] = {"timeout", "memory", "cpuCount", "memoryMB"};
    struct e2b_call *call = e2b_call_begin(request, request->path_id);
    call->timeout_s = E2B_DEFAULT_TIMEOUT_S;
    struct limits limits = {0};
    struct e2b_body body;
    if (!e2b_body_read(&body, request, fields, ARRAY_LEN(fields)) ||
        !e2b_body_timeout(&body, TIMEOUT, 1, &call->timeout_s) ||
        !e2b_body_keeps_memory(&body, KEEPS_MEMORY) ||
        !e2b_body_resources(&body, CPUS, MEMORY, &limits)) {
        e2b_body_refuse(&body);
        return;
    }
    if (body.values[CPUS].data || body.values[MEMORY].data) {
        struct buf *settings = &request->route_state;
        settings->max = KIB;
        json_open_object(settings, NULL);
        e2b_put_limits(request, &limits, settings);
        json_close_object(settings);
        call->settings = buf_span(settings);
    }
    e2b_resume(call, on_resumed);
}

/* Pausing. If this request gets no further, a sweep finishes the pause. */

static void answer_paused(struct request *request, struct e2b_call *call)
{
    /* Unless it was undone here, it was done, or a later request has overtaken it. */
    if (call->row.was_changed)
        request_answer_error(request, call->failure);
    else if (call->row.state == E2B_DEAD)
        e2b_fail_as_dead(request);
    else
        answer_done(request);
}

static void on_stored(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    struct e2b_call *call = request->route_context;
    struct e2b_change change = {.kind = E2B_READ, .subject = call->row.snapshot};
    if (result->status != STATUS_OK) {
        call->failure = e2b_error_of_result(request, result);
        change.kind = E2B_NOT_PAUSED;
    }
    e2b_call_change(call, change, answer_paused);
}

static void store_sandbox(struct request *request, struct e2b_call *call)
{
    static const struct job_handlers handlers = {.on_result = on_stored, .takes_invalid = true};
    if (call->row.was_changed)
        e2b_call_snapshot(call, call->row.snapshot, &handlers);
    else
        answer_change(request, call);
}

void e2b_serve_pause(struct request *request, const struct gateway_services *services)
{
    (void)services;
    /* A pause always fails if the sandbox does not answer, so the second changes nothing. */
    static const char *const fields[] = {"memory", "requireHealthyGuest"};
    struct e2b_body body;
    if (e2b_body_read(&body, request, fields, ARRAY_LEN(fields)) && e2b_body_keeps_memory(&body, 0))
        change_sandbox(request, (struct e2b_change){.kind = E2B_PAUSE}, store_sandbox);
    else
        e2b_body_refuse(&body);
}
