#include "gateway/api/e2b/sandbox.h"

#include <string.h>

#include "common/json_write.h"
#include "db/db_pool.h"
#include "gateway/api/e2b/identity.h"
#include "gateway/database_call.h"
#include "gateway/services.h"

#define DEAD_MESSAGE "the sandbox was not found: it was killed, or is paused, or its time is up"

struct look_up {
    char name[E2B_NAME_SIZE];
    bool needs_token;
    const char *tenant, *key_name;
};

static bool read_row(struct database_call *call, struct error *err)
{
    struct look_up *found = call->context;
    struct db_statement select = {"SELECT tenant, key_name FROM e2b_sandboxes WHERE name = $1",
                                  DB_VALUES(db_text(found->name))};
    AUTO_ROWS struct db_rows *rows = db_pool_query(call->db, &select, err);
    if (rows && db_row_count(rows)) {
        found->tenant = arena_copy(&call->arena, db_cell(rows, 0, 0));
        found->key_name = arena_copy(&call->arena, db_cell(rows, 0, 1));
    }
    return rows;
}

static void admit(struct request *request, struct database_call *call)
{
    const struct look_up *found = call->context;
    const struct known_key *key =
        found->tenant ? auth_find_key_by_name(request->services->auth, found->key_name) : NULL;
    if (!key) {
        request_fail(request, NULL, 502, "sandbox_not_found", DEAD_MESSAGE);
        return;
    }
    struct e2b_identity identity = e2b_identity_of_id(request_header(request, SANDBOX_HEADER), key);
    if (found->needs_token &&
        !e2b_identity_has_token(&identity, request_header(request, "X-Access-Token"))) {
        request_fail(request, NULL, 401, "unauthorized", "X-Access-Token is not this sandbox's");
        return;
    }
    struct e2b_sandbox *sandbox = arena_alloc(&request->arena, sizeof *sandbox);
    sandbox->session = arena_copy(&request->arena, span_of(found->name));
    request->looked_up = sandbox;
    request->tenant = key->tenant;
    request_resume(request);
}

static void look_up(struct request *request, bool needs_token)
{
    struct database_call *call = database_call_create(request, sizeof(struct look_up));
    struct look_up *found = call->context;
    found->needs_token = needs_token;
    e2b_name_of_id(request_header(request, SANDBOX_HEADER) ?: "", found->name);
    call->run = read_row;
    call->done = admit;
    database_call_start(call);
}

void e2b_look_up_with_token(struct request *request)
{
    look_up(request, true);
}

void e2b_look_up_by_id(struct request *request)
{
    look_up(request, false);
}

const struct e2b_sandbox *e2b_sandbox_of(const struct request *request)
{
    return request->looked_up;
}

bool e2b_error_is_of_dead_sandbox(const struct http_error *error)
{
    return strcmp(error->code, "session_not_found") == 0 ||
           strcmp(error->code, "session_lost") == 0 || strcmp(error->code, "session_expired") == 0;
}

void e2b_answer_error(struct request *request, const struct http_error *error)
{
    bool is_dead = e2b_error_is_of_dead_sandbox(error);
    unsigned status = is_dead ? 502 : error->status;
    struct buf body = {.max = 16 * KIB};
    json_open_object(&body, NULL);
    json_put_int(&body, "code", status);
    json_put_text(&body, "message", is_dead ? DEAD_MESSAGE : error->message);
    json_close_object(&body);
    request_answer_json(request, status, body);
}

bool e2b_check_user(struct request *request)
{
    static const char scheme[] = "Basic ";
    AUTO_BUF struct buf credentials = {.max = KIB};
    const char *authorization = request_header(request, "Authorization") ?: "";
    const char *user = request_query(request, "username") ?: "";
    if (!*user && starts_with(authorization, scheme))
        user = base64_decode(&credentials, span_of(authorization + strlen(scheme)))
                   ? buf_text(&credentials)
                   : "?";
    struct span name = {user, strcspn(user, ":")};
    if (!name.len || span_is(name, E2B_USER))
        return true;
    request_fail(request, NULL, 400, "invalid_request",
                 "the user \"%.*s\" is not supported: a sandbox has only \"" E2B_USER
                 "\", and no root; leave `user` out",
                 (int)MIN(name.len, 64), name.data);
    return false;
}
