#include "gateway/api/e2b/control.h"

#include "common/json.h"
#include "common/json_write.h"
#include "db/db_pool.h"
#include "gateway/api/e2b/identity.h"
#include "gateway/api/e2b/sandbox.h"
#include "gateway/api/sandq/sandq.h"
#include "gateway/api/steps.h"
#include "gateway/database_call.h"

struct row {
    struct e2b_identity identity;
    const char *tenant, *key_name;
    bool found;
};

static struct database_call *call_for(struct request *request, struct e2b_identity identity)
{
    struct database_call *call = database_call_create(request, sizeof(struct row));
    *(struct row *)call->context = (struct row){
        .identity = identity,
        .tenant = request->tenant,
        .key_name = request->key ? request->key->name : NULL,
    };
    return call;
}

static bool insert_row(struct database_call *call, struct error *err)
{
    const struct row *row = call->context;
    struct db_statement insert = {
        "INSERT INTO e2b_sandboxes VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        DB_VALUES(db_text(row->identity.name), db_text(row->tenant), db_text(row->key_name),
                  db_bytes((struct span){row->identity.sealed_id, E2B_ID_LEN}))};
    return db_pool_execute(call->db, &insert, err);
}

static void answer_created(struct request *request, struct database_call *call)
{
    const struct row *row = call->context;
    struct buf out = {.max = KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "templateID", "base");
    json_put_text(&out, "sandboxID", row->identity.id);
    json_put_text(&out, "clientID", "sandq");
    json_put_text(&out, "envdVersion", "0.5.7");
    json_put_text(&out, "envdAccessToken", row->identity.token);
    json_close_object(&out);
    request_answer_json(request, 201, out);
}

static void on_opened(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (result->status != STATUS_OK) {
        request_fail(request, NULL, 500, "not_opened", "%s", result->error_message ?: "");
        return;
    }
    struct database_call *call = call_for(request, *(struct e2b_identity *)request->route_context);
    call->run = insert_row;
    call->done = answer_created;
    database_call_start(call);
}

static void serve_create(struct request *request, const struct gateway_services *services)
{
    (void)services;
    static const struct job_handlers handlers = {.on_result = on_opened};
    struct span body = {0};
    struct error err = {0};
    if (!json_check(buf_span(&request->body), &body, &err)) {
        request_answer_error(request, http_error_of_bad_request(&err));
        return;
    }
    struct e2b_identity *identity = arena_alloc(&request->arena, sizeof *identity);
    *identity = e2b_identity_generate(request->key);
    request->route_context = identity;
    struct buf step = route_step_begin(request, OP_OPEN, identity->name);
    json_put_text(&step, "language", "python");
    json_open_object(&step, "env");
    json_put_text(&step, "SANDQ_DISPLAY_PRINTS", "0");
    for (struct json_members each = {.rest = json_get(body, "envVars")}; json_next(&each);)
        json_put_member(&step, each.key, each.value);
    json_close_object(&step);
    route_step_submit(request, &step, &handlers);
}

static bool delete_row(struct database_call *call, struct error *err)
{
    struct row *row = call->context;
    struct db_statement delete = {"DELETE FROM e2b_sandboxes WHERE name = $1 AND tenant = $2",
                                  DB_VALUES(db_text(row->identity.name), db_text(row->tenant))};
    AUTO_ROWS struct db_rows *rows = db_pool_query(call->db, &delete, err);
    row->found = rows && db_rows_changed(rows);
    return rows;
}

static void on_closed(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)result;
    (void)json;
    request_answer(request, 204, "text/plain", (struct buf){0});
}

static void close_session(struct request *request, struct database_call *call)
{
    static const struct job_handlers handlers = {.on_result = on_closed, .takes_invalid = true};
    const struct row *row = call->context;
    if (!row->found) {
        request_fail(request, NULL, 404, "sandbox_not_found", "the sandbox was not found");
        return;
    }
    struct buf step = route_step_begin(request, OP_CLOSE, row->identity.name);
    route_step_submit(request, &step, &handlers);
}

static void serve_kill(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct database_call *call = call_for(request, e2b_identity_of_id(request->path_id, NULL));
    call->run = delete_row;
    call->done = close_session;
    database_call_start(call);
}

static const struct route routes[] = {
    {"POST", "/v2/sandboxes", AUTH_KEY, WAITS_FOR_JOB, serve_create},
    {"DELETE", "/sandboxes/{id}", AUTH_KEY, WAITS_FOR_JOB, serve_kill},
};

const struct protocol e2b_control_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .find_key = sandq_find_key,
    .answer_error = e2b_answer_error,
};
