#include "gateway/api/e2b/sandbox.h"

#include <string.h>

#include "common/json_write.h"
#include "gateway/api/e2b/body.h"
#include "gateway/api/e2b/open.h"
#include "gateway/database_call.h"

#define FILES_AND_COMMANDS_PORT "49983"
#define INTERPRETER_PORT "49999"

static void admit(struct request *request, struct e2b_call *call)
{
    struct e2b_sandbox *sandbox = arena_alloc(&request->arena, sizeof *sandbox);
    sandbox->name = call->name;
    sandbox->session = arena_copy(&request->arena, span_of(call->row.session));
    request->looked_up = sandbox;
    e2b_call_end(request);
    request_resume(request);
}

static void check_row(struct request *request, struct e2b_call *call, bool needs_token)
{
    const struct e2b_row *row = &call->row;
    struct e2b_identity identity;
    const char *tenant = NULL;
    if (row->state != E2B_RUNNING && !(row->state == E2B_PAUSED && row->terms.auto_resume)) {
        e2b_fail_as_dead(request);
    } else if (!e2b_row_unseal(request, row, &identity, &tenant)) {
        request_fail(request, NULL, 401, "unauthorized",
                     "this gateway does not have the API key that made the sandbox; connect to it "
                     "with another key of its tenant");
    } else if (needs_token &&
               !e2b_identity_has_token(&identity, request_header(request, "X-Access-Token"))) {
        request_fail(request, NULL, 401, "unauthorized",
                     "X-Access-Token is missing, or not this sandbox's; connect to it to get one");
    } else {
        request->tenant = tenant;
        call->timeout_s = MAX(row->terms.timeout_s, E2B_DEFAULT_TIMEOUT_S);
        if (row->state == E2B_RUNNING)
            admit(request, call);
        else
            e2b_resume(call, admit);
    }
}

static void check_row_and_token(struct request *request, struct e2b_call *call)
{
    check_row(request, call, true);
}

static void check_row_alone(struct request *request, struct e2b_call *call)
{
    check_row(request, call, false);
}

static void look_up(struct request *request, e2b_next *check)
{
    const char *port = request_header(request, "E2b-Sandbox-Port") ?: FILES_AND_COMMANDS_PORT;
    if (strcmp(port, FILES_AND_COMMANDS_PORT) == 0 || strcmp(port, INTERPRETER_PORT) == 0)
        e2b_call_find(e2b_call_begin(request, request_header(request, SANDBOX_HEADER)), check);
    else
        request_fail(request, NULL, 501, "not_supported",
                     "public ports, such as %.16s, are not supported; call the server from a "
                     "command in the sandbox",
                     port);
}

void e2b_look_up_with_token(struct request *request)
{
    look_up(request, check_row_and_token);
}

void e2b_look_up_by_id(struct request *request)
{
    look_up(request, check_row_alone);
}

const struct e2b_sandbox *e2b_sandbox_of(const struct request *request)
{
    return request->looked_up;
}

struct confirmation {
    char name[E2B_NAME_SIZE];
    struct e2b_row row;
};

static bool find_row_again(struct database_call *work, struct error *err)
{
    struct confirmation *confirmation = work->context;
    struct e2b_table table = {.db = work->db, .arena = &work->arena};
    return e2b_rows_find(table, confirmation->name, &confirmation->row, err);
}

static void end_confirmation(struct request *request, struct database_call *work)
{
    const struct e2b_row *row = &((struct confirmation *)work->context)->row;
    const struct e2b_sandbox *sandbox = request->looked_up;
    if (row->state != E2B_RUNNING || strcmp(row->session, sandbox->session) != 0) {
        e2b_fail_as_dead(request);
        return;
    }
    struct result_view result = result_view_decode(buf_span(&work->out), &work->arena);
    sandbox->on_confirmed(request, &result, &work->out);
}

void e2b_confirm_result(struct request *request, struct buf *json, e2b_on_result *next)
{
    struct e2b_sandbox *sandbox = request->looked_up;
    struct database_call *work = database_call_create(request, sizeof(struct confirmation));
    struct confirmation *confirmation = work->context;
    text_format(confirmation->name, sizeof confirmation->name, "%s", sandbox->name);
    sandbox->on_confirmed = next;
    work->out = *json;
    *json = (struct buf){0};
    work->run = find_row_again;
    work->done = end_confirmation;
    database_call_start(work);
}

static void confirm_change(struct request *request, const struct result_view *result,
                           struct buf *json)
{
    (void)result;
    e2b_confirm_result(request, json, e2b_sandbox_of(request)->on_confirmed);
}

void e2b_change_submit(struct request *request, struct buf *step, e2b_on_result *next)
{
    static const struct job_handlers handlers = {.on_result = confirm_change,
                                                 .takes_invalid = true};
    struct e2b_sandbox *sandbox = request->looked_up;
    sandbox->on_confirmed = next;
    route_step_submit(request, step, &handlers);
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
    json_put_text(&body, "message", is_dead ? E2B_DEAD_MESSAGE : error->message);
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
