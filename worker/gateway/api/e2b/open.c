#include "gateway/api/e2b/open.h"

#include "common/json.h"
#include "common/json_write.h"
#include "gateway/api/e2b/sweep.h"
#include "gateway/api/steps.h"

/* Each try after the first follows another request's change of the same sandbox. */
enum { MOST_TRIES = 4 };

static void on_marked_open(struct request *request, struct e2b_call *call)
{
    if (call->row.was_changed)
        call->opening = NULL;
    else
        call->failure = (struct http_error){
            .status = 503,
            .code = "sandbox_changed",
            .message = "the sandbox was ended or paused as it started; try again",
        };
    call->after_open(request, call);
}

/* A fork, or a sandbox that resumes, has its snapshot's network, and no call can ask for less. */
static bool finds_grant_lost(const struct e2b_call *call, const struct result_view *result)
{
    return !call->has_lost_grant && !json_get(call->settings, "network").data &&
           (result_view_has_error(result, "network_not_permitted") ||
            result_view_has_error(result, "host_not_permitted"));
}

static void on_open_result(struct request *request, const struct result_view *result,
                           struct buf *json)
{
    (void)json;
    struct e2b_call *call = request->route_context;
    if (finds_grant_lost(call, result)) {
        call->has_lost_grant = true;
        e2b_open(call, call->after_open);
        return;
    }
    if (result->status != STATUS_OK) {
        call->failure = e2b_error_of_result(request, result);
        call->after_open(request, call);
        return;
    }
    struct e2b_change opened = {
        .kind = E2B_OPENED, .subject = call->opening, .seconds = call->timeout_s};
    e2b_call_change(call, opened, on_marked_open);
}

void e2b_open(struct e2b_call *call, e2b_next *next)
{
    static const struct job_handlers handlers = {.on_result = on_open_result,
                                                 .takes_invalid = true};
    struct request *request = call->request;
    const struct e2b_row *row = &call->row;
    call->opening = arena_copy(&request->arena, span_of(row->session));
    call->failure = (struct http_error){0};
    call->after_open = next;

    struct buf step = route_step_begin(request, OP_OPEN, row->session);
    e2b_put_deadline(&step);
    if (json_count(row->terms.metadata))
        json_put_raw(&step, "context", row->terms.metadata);
    /* The row's end time decides, however long the sandbox is idle. */
    json_put_int(&step, "idle_timeout_s", request->config->sessions.max_age_s);
    for (struct json_members member = {.rest = call->settings}; json_next(&member);)
        json_put_member(&step, member.key, member.value);
    if (row->snapshot)
        json_put_text(&step, "from", row->snapshot);
    if (call->has_lost_grant)
        json_put_text(&step, "network", "none");
    route_step_submit(request, &step, &handlers);
}

/* Resuming. Requests that do so together send the same open, and the second changes nothing. */

static void try_to_resume(struct e2b_call *call);

static void fail_unless_overtaken(struct request *request, struct e2b_call *call)
{
    if (call->row.was_changed) {
        call->opening = NULL;
        request_answer_error(request, call->failure);
    } else {
        try_to_resume(call);
    }
}

static void on_resume_opened(struct request *request, struct e2b_call *call)
{
    if (call->failure.status)
        e2b_call_change(call, (struct e2b_change){.kind = E2B_NOT_OPENED, .subject = call->opening},
                        fail_unless_overtaken);
    else
        call->after_resume(request, call);
}

static void on_stored(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    struct e2b_call *call = request->route_context;
    if (result->status != STATUS_OK)
        call->failure = e2b_error_of_result(request, result);
    try_to_resume(call);
}

static void on_connected(struct request *request, struct e2b_call *call)
{
    static const struct job_handlers handlers = {.on_result = on_stored, .takes_invalid = true};
    const struct e2b_row *row = &call->row;
    call->opening = NULL;
    if (row->state == E2B_RUNNING)
        call->after_resume(request, call);
    else if (row->state != E2B_PAUSED)
        e2b_fail_as_dead(request);
    else if (row->is_pausing)
        e2b_call_snapshot(call, row->snapshot, &handlers);
    else
        e2b_open(call, on_resume_opened);
}

static void try_to_resume(struct e2b_call *call)
{
    if (call->tries++ < MOST_TRIES)
        e2b_call_change(call, (struct e2b_change){.kind = E2B_CONNECT, .seconds = call->timeout_s},
                        on_connected);
    else
        request_fail(call->request, NULL, 503, "not_resumed", "the sandbox did not resume: %s",
                     call->failure.message ?: "other requests kept pausing it");
}

void e2b_resume(struct e2b_call *call, e2b_next *next)
{
    call->after_resume = next;
    try_to_resume(call);
}
