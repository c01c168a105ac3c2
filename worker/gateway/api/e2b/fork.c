/* Forks a sandbox: takes one snapshot, and makes a new sandbox from it for each fork, in turn. */
#include <inttypes.h>

#include "common/json_write.h"
#include "gateway/api/e2b/body.h"
#include "gateway/api/e2b/describe.h"
#include "gateway/api/e2b/handlers.h"
#include "gateway/api/e2b/open.h"

enum { MOST_FORKS = 100 };

/* The answer grows in the request's route_state. */
struct forks {
    struct e2b_terms terms;
    int64_t left;
};

static void add_next_fork(struct request *request, struct e2b_call *call);

static void note_fork(struct request *request, struct e2b_call *call)
{
    struct buf *out = &request->route_state;
    call->opening = NULL;
    json_open_object(out, NULL);
    if (call->failure.status) {
        json_open_object(out, "error");
        json_put_int(out, "code", call->failure.status);
        json_put_text(out, "message", call->failure.message);
        json_close_object(out);
    } else {
        e2b_describe_call(out, "sandbox", call);
    }
    json_close_object(out);
    add_next_fork(request, call);
}

static void on_opened(struct request *request, struct e2b_call *call)
{
    if (call->failure.status)
        e2b_call_change(call, (struct e2b_change){.kind = E2B_NOT_OPENED, .subject = call->opening},
                        note_fork);
    else
        note_fork(request, call);
}

static void open_fork(struct request *request, struct e2b_call *call)
{
    if (call->row.state == E2B_STARTING)
        e2b_open(call, on_opened);
    else
        e2b_fail_as_dead(request);
}

static void add_next_fork(struct request *request, struct e2b_call *call)
{
    struct forks *forks = call->own;
    if (forks->left-- > 0) {
        e2b_call_add(call, &forks->terms, NULL, NULL, open_fork);
        return;
    }
    struct buf out = request->route_state;
    request->route_state = (struct buf){0};
    json_close_array(&out);
    request_answer_json(request, 201, out);
}

static void on_stored(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (!e2b_check_result(request, result))
        return;
    json_open_array(&request->route_state, NULL);
    add_next_fork(request, request->route_context);
}

static void take_snapshot(struct request *request, struct e2b_call *call)
{
    static const struct job_handlers handlers = {.on_result = on_stored, .takes_invalid = true};
    if (!e2b_check_running(call))
        return;
    struct arena *arena = &request->arena;
    struct forks *forks = call->own;
    forks->terms = call->row.terms;
    forks->terms.template = arena_copy(arena, span_of(forks->terms.template));
    forks->terms.metadata.data = arena_copy(arena, forks->terms.metadata);
    forks->terms.timeout_s = call->timeout_s;
    /* An error's message may take six bytes for each of its own. */
    request->route_state.max = MOST_FORKS * (2 * E2B_DESCRIPTION_BYTES + forks->terms.metadata.len);
    call->forks_snapshot = arena_printf(arena, "%s.%" PRId64, call->name, call->row.names_used);
    call->settings = span_of(arena_printf(arena, "{\"from\":\"%s\"}", call->forks_snapshot));
    e2b_call_snapshot(call, call->forks_snapshot, &handlers);
}

void e2b_serve_fork(struct request *request, const struct gateway_services *services)
{
    (void)services;
    enum { TIMEOUT, COUNT };
    static const char *const fields[] = {"timeout", "count"};
    struct e2b_call *call = e2b_call_begin(request, request->path_id);
    struct forks *forks = arena_alloc(&request->arena, sizeof *forks);
    forks->left = 1;
    call->own = forks;
    call->timeout_s = E2B_DEFAULT_TIMEOUT_S;
    struct e2b_body body;
    if (e2b_body_read(&body, request, fields, ARRAY_LEN(fields)) &&
        e2b_body_timeout(&body, TIMEOUT, 1, &call->timeout_s) &&
        e2b_body_number(&body, COUNT, 1, MOST_FORKS, &forks->left))
        e2b_call_change(call, (struct e2b_change){.kind = E2B_FORK}, take_snapshot);
    else
        e2b_body_refuse(&body);
}
