#include "gateway/api/e2b/contexts.h"

#include <strings.h>

#include "common/json_write.h"
#include "gateway/api/e2b/call.h"
#include "gateway/api/e2b/sandbox.h"

bool e2b_body_language(struct e2b_body *body, int field, const char **name)
{
    static const char *const aliases[][2] = {
        {"python", "python"},
        {"py", "python"},
        {"python3", "python"},
        {"javascript", "javascript"},
        {"js", "javascript"},
        {"node", "javascript"},
        {"typescript", "typescript"},
        {"ts", "typescript"},
        {"bash", "bash"},
        {"sh", "bash"},
    };
    const char *given = NULL;
    if (!field_name(&body->in, body->values[field], &given))
        return error_wrap(&body->err, "language");
    if (!given)
        return true;
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++) {
        if (strcasecmp(given, aliases[i][0]) == 0) {
            *name = aliases[i][1];
            return true;
        }
    }
    return error_set(&body->err, ERR_INVALID,
                     "the language \"%s\" is not supported: a context runs python, javascript, "
                     "typescript or bash",
                     given);
}

/* Creating. The answer waits in the route's state. */

static void on_created(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (!e2b_check_result(request, result))
        return;
    struct buf answer = request->route_state;
    request->route_state = (struct buf){0};
    request_answer_json(request, 200, answer);
}

static void put_context(struct buf *out, struct span id, struct span language, struct span cwd)
{
    json_open_object(out, NULL);
    json_put_span(out, "id", id);
    json_put_span(out, "language", language);
    json_put_span(out, "cwd", cwd);
    json_close_object(out);
}

/* As the list of contexts will give it. */
static struct span full_path(struct span cwd, struct arena *arena)
{
    if (!cwd.data)
        return span_of(E2B_HOME);
    return *cwd.data == '/' ? cwd : span_of(arena_printf(arena, E2B_HOME "/%s", cwd.data));
}

static void serve_create(struct request *request, const struct gateway_services *services)
{
    (void)services;
    enum { LANGUAGE, CWD, FIELD_COUNT };
    static const char *const fields[FIELD_COUNT] = {"language", "cwd"};
    const char *language = "python";
    struct e2b_body body;
    if (!e2b_body_read(&body, request, fields, FIELD_COUNT) ||
        !e2b_body_language(&body, LANGUAGE, &language)) {
        e2b_body_refuse(&body);
        return;
    }
    char id[UUID_SIZE];
    uuid_generate(id);
    struct span cwd = json_string(body.values[CWD], &request->arena);
    request->route_state.max = body.values[CWD].len * 2 + KIB;
    put_context(&request->route_state, span_of(id), span_of(language),
                full_path(cwd, &request->arena));

    struct buf step = e2b_step_begin(request, OP_INTERPRETER_START);
    json_put_text(&step, "interpreter", id);
    json_put_text(&step, "language", language);
    json_put_raw(&step, "cwd", body.values[CWD]);
    e2b_change_submit(request, &step, on_created);
}

/* Listing, restarting and removing. */

static void on_listed(struct request *request, const struct result_view *result, struct buf *json)
{
    if (!e2b_check_result(request, result))
        return;
    AUTO_ARENA struct arena arena = {0};
    struct buf out = {.max = json->len + KIB};
    json_open_array(&out, NULL);
    for (struct json_members each = {.rest = json_get(result->json, "interpreters")};
         json_next(&each);)
        put_context(&out, json_string(json_get(each.value, "interpreter"), &arena),
                    json_string(json_get(each.value, "language"), &arena),
                    json_string(json_get(each.value, "cwd"), &arena));
    json_close_array(&out);
    request_answer_json(request, 200, out);
}

static void serve_list(struct request *request, const struct gateway_services *services)
{
    (void)services;
    static const struct job_handlers handlers = {.on_result = on_listed, .takes_invalid = true};
    struct buf step = e2b_step_begin(request, OP_INTERPRETER_LIST);
    route_step_submit(request, &step, &handlers);
}

static void on_changed(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (e2b_check_result(request, result))
        request_answer(request, 204, "text/plain", (struct buf){0});
}

static void change_context(struct request *request, enum op op)
{
    struct buf step = e2b_step_begin(request, op);
    json_put_text(&step, "interpreter", request->path_id);
    e2b_change_submit(request, &step, on_changed);
}

static void serve_restart(struct request *request, const struct gateway_services *services)
{
    (void)services;
    change_context(request, OP_INTERPRETER_RESTART);
}

static void serve_remove(struct request *request, const struct gateway_services *services)
{
    (void)services;
    change_context(request, OP_INTERPRETER_STOP);
}

static const struct route routes[] = {
    {"POST", "/contexts", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_create},
    {"GET", "/contexts", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_list},
    {"POST", "/contexts/{id}/restart", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_restart},
    {"DELETE", "/contexts/{id}", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_remove},
};

/* The SDK sends no token with these. */
const struct protocol e2b_contexts_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .answer_error = e2b_answer_error,
    .look_up = e2b_look_up_by_id,
    .needs_sandbox_header = true,
};
