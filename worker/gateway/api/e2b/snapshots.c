#include "gateway/api/e2b/snapshots.h"

#include "common/json_write.h"
#include "gateway/api/e2b/body.h"
#include "gateway/api/e2b/call.h"
#include "gateway/api/e2b/handlers.h"
#include "gateway/api/reserved_names.h"
#include "gateway/api/sandq/handlers.h"

void e2b_describe_snapshot(struct buf *out, const char *name)
{
    json_open_object(out, NULL);
    json_put_text(out, "snapshotID", name);
    json_put_texts(out, "names", (struct strings){.items = &name, .count = 1});
    json_close_object(out);
}

static bool check_name(struct request *request, const char *name)
{
    if (!is_reserved_name(name) && !rows_find(&request->config->e2b.templates, name))
        return true;
    request_fail(request, NULL, 400, "invalid_request",
                 "\"%.100s\" is the name of a template in the operator's settings, or of a paused "
                 "sandbox, so it cannot be a snapshot's",
                 name);
    return false;
}

static void on_stored(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    const struct e2b_call *call = request->route_context;
    if (!e2b_check_result(request, result))
        return;
    struct buf out = {.max = 4 * KIB};
    e2b_describe_snapshot(&out, call->own);
    request_answer_json(request, 201, out);
}

static void take_snapshot(struct request *request, struct e2b_call *call)
{
    (void)request;
    static const struct job_handlers handlers = {.on_result = on_stored, .takes_invalid = true};
    if (e2b_check_running(call))
        e2b_call_snapshot(call, call->own, &handlers);
}

void e2b_serve_snapshot(struct request *request, const struct gateway_services *services)
{
    (void)services;
    enum { NAME, KEEPS_MEMORY };
    static const char *const fields[] = {"name", "memory"};
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    const char *name = uuid;
    struct e2b_body body;
    if (!e2b_body_read(&body, request, fields, ARRAY_LEN(fields)) ||
        !e2b_body_keeps_memory(&body, KEEPS_MEMORY) ||
        !(field_name(&body.in, body.values[NAME], &name) || error_wrap(&body.err, "name"))) {
        e2b_body_refuse(&body);
    } else if (check_name(request, name)) {
        struct e2b_call *call = e2b_call_begin(request, request->path_id);
        call->own = arena_copy(&request->arena, span_of(name));
        e2b_call_change(call, (struct e2b_change){.kind = E2B_READ}, take_snapshot);
    }
}

void e2b_serve_delete_snapshot(struct request *request, const struct gateway_services *services)
{
    if (check_name(request, request->path_id))
        serve_delete_snapshot(request, services);
}
