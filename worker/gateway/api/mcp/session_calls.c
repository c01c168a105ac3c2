#include "gateway/api/mcp/session_calls.h"

#include "common/json.h"
#include "gateway/api/mcp/settings.h"
#include "gateway/database_call.h"
#include "gateway/pending_jobs.h"
#include "gateway/services.h"

enum { MAX_CLOSED_AT_ONCE = 16 };

/* Copies, since the request may end first. */
struct session_work {
    const struct config *config;
    struct mcp_session session;
    char request_hash[SHA256_HEX_SIZE], job_id[UUID_SIZE];
    struct mcp_caller caller;
    bool cancels, is_cancelled_by_client, workers_were_full, had_sandbox;
    int64_t max_sandboxes;
    struct strings jobs_to_cancel, sandboxes_to_close;
    mcp_next_stage *then;
};

static void on_done(struct request *request, struct database_call *call)
{
    struct mcp_exchange *exchange = request->route_context;
    const struct session_work *work = call->context;
    struct pending_jobs *jobs = request->services->pending_jobs;
    for (size_t i = 0; i < work->jobs_to_cancel.count; i++)
        pending_jobs_cancel(jobs, request->tenant, work->jobs_to_cancel.items[i]);
    for (size_t i = 0; i < work->sandboxes_to_close.count; i++)
        pending_jobs_close_session(jobs, request->tenant, work->sandboxes_to_close.items[i]);
    if (!work->session.is_known) {
        mcp_exchange_refuse_session(exchange);
        return;
    }
    exchange->session.has_sandbox = work->session.has_sandbox;
    exchange->is_cancelled_by_client = work->is_cancelled_by_client;
    exchange->had_sandbox = work->had_sandbox;
    if (work->session.agent)
        exchange->session.agent = arena_copy(&request->arena, span_of(work->session.agent));
    work->then(exchange);
}

static const char *copy_if_given(struct database_call *call, const char *text)
{
    return text ? arena_copy(&call->arena, span_of(text)) : NULL;
}

static void start(struct mcp_exchange *exchange,
                  bool (*run)(struct database_call *call, struct error *err), mcp_next_stage *then)
{
    struct request *request = exchange->request;
    struct database_call *call = database_call_create(request, sizeof(struct session_work));
    struct session_work *work = call->context;
    *work = (struct session_work){
        .config = request->config,
        .session.key.tenant = request->tenant,
        .session.key.name = arena_copy(&call->arena, span_of(exchange->session.key.name)),
        .session.agent = copy_if_given(call, exchange->session.agent),
        .session.is_known = true,
        .caller.tenant = request->tenant,
        .caller.user = copy_if_given(call, mcp_exchange_user(exchange)),
        .caller.agent = copy_if_given(call, mcp_exchange_agent(exchange)),
        .workers_were_full = exchange->workers_were_full,
        .cancels = exchange->message.kind == MCP_CANCEL,
        .max_sandboxes = mcp_settings_max_sandboxes(request),
        .then = then,
    };
    text_format(work->job_id, sizeof work->job_id, "%s", exchange->job_id);
    if (exchange->message.id.data) {
        struct sha256 *hash = sha256_begin();
        json_add_to_hash(hash, exchange->message.id);
        sha256_end_hex(hash, work->request_hash);
    }
    call->run = run;
    call->done = on_done;
    database_call_start(call);
}

/* Takes the rows over. Fails if there are none, as after a query that failed. */
static bool take_column(struct database_call *call, struct db_rows *rows, struct strings *column)
{
    if (!rows)
        return false;
    column->count = db_row_count(rows);
    column->items = arena_alloc(&call->arena, column->count * sizeof *column->items);
    for (size_t i = 0; i < column->count; i++)
        column->items[i] = arena_copy(&call->arena, db_cell(rows, i, 0));
    db_rows_release(&rows);
    return true;
}

static bool begin(struct database_call *call, struct error *err)
{
    const struct session_work *work = call->context;
    return mcp_session_begin(call->db, &work->session, work->config->sessions.max_age_s, err);
}

void mcp_begin_session(struct mcp_exchange *exchange, mcp_next_stage *then)
{
    start(exchange, begin, then);
}

static bool find(struct database_call *call, struct error *err)
{
    struct session_work *work = call->context;
    struct session_key key = work->session.key;
    if (!mcp_session_find(call->db, &work->session, &call->arena, err))
        return false;
    if (work->cancels)
        return take_column(call, mcp_session_cancel_request(call->db, key, work->request_hash, err),
                           &work->jobs_to_cancel);
    return !work->session.is_known || !*work->job_id ||
           mcp_session_note_call(call->db, key, work->request_hash, work->job_id, err);
}

void mcp_find_session(struct mcp_exchange *exchange, mcp_next_stage *then)
{
    start(exchange, find, then);
}

static bool find_who_cancelled(struct database_call *call, struct error *err)
{
    struct session_work *work = call->context;
    return mcp_session_has_cancelled(call->db, work->session.key, work->job_id,
                                     &work->is_cancelled_by_client, err);
}

void mcp_find_who_cancelled(struct mcp_exchange *exchange, mcp_next_stage *then)
{
    start(exchange, find_who_cancelled, then);
}

/* It looks for the sandbox last, since a first call may have opened one without yet noting it. */
static bool end(struct database_call *call, struct error *err)
{
    struct session_work *work = call->context;
    struct session_key key = work->session.key;
    struct session_location sandbox = {0};
    bool ok = mcp_session_find(call->db, &work->session, &call->arena, err) &&
              take_column(call, mcp_session_end(call->db, key, err), &work->jobs_to_cancel) &&
              session_owners_find(call->db, key, &sandbox, err);
    work->session.has_sandbox = sandbox.state != SESSION_UNKNOWN;
    /* An earlier DELETE may have failed to close it. */
    work->session.is_known |= sandbox.state == SESSION_OPEN || sandbox.state == SESSION_PAUSED;
    return ok;
}

void mcp_end_session(struct mcp_exchange *exchange, mcp_next_stage *then)
{
    start(exchange, end, then);
}

static bool find_if_sandbox_existed(struct database_call *call, struct error *err)
{
    struct session_work *work = call->context;
    return mcp_sandbox_has_existed(call->db, work->session.key, &work->had_sandbox, err);
}

void mcp_find_if_sandbox_existed(struct mcp_exchange *exchange, mcp_next_stage *then)
{
    start(exchange, find_if_sandbox_existed, then);
}

static bool refuse_sandbox(bool is_callers_fault, struct error *err)
{
    if (is_callers_fault)
        return error_set(err, ERR_OVER_QUOTA,
                         "this user and agent have too many sandboxes that were used only once; "
                         "go on with one that you have, or try again later");
    return error_set(err, ERR_OVER_QUOTA,
                     "the tenant has as many sandboxes in use as gateway.mcp.session_percent "
                     "allows; go on with one that you have, or try again later");
}

/* Calls that arrive together can pass a limit, and later ones then close more than one. */
static bool make_room(struct database_call *call, struct error *err)
{
    struct session_work *work = call->context;
    int64_t max_left = work->max_sandboxes - work->max_sandboxes / 4;
    int64_t count = 0;
    int64_t left = 0;
    if (!mcp_sandboxes_count(call->db, work->caller.tenant, &count, err) ||
        (count >= max_left && !mcp_sandboxes_count_left(call->db, work->caller, &left, err)))
        return false;
    int64_t excess = 1 + MAX(count - work->max_sandboxes, left - max_left);
    if (excess < 1 && !work->workers_were_full)
        return true;
    struct left_sandbox_search search = {
        .caller = work->caller,
        .only_callers = left >= max_left,
        .only_in_worker = work->workers_were_full,
        .idle_s = work->config->gateway.mcp.min_idle_s,
        .most = MIN(MAX(excess, 1), MAX_CLOSED_AT_ONCE),
    };
    if (!take_column(call, mcp_sandboxes_find_left(call->db, &search, err),
                     &work->sandboxes_to_close))
        return false;
    return excess < 1 || work->sandboxes_to_close.count || refuse_sandbox(search.only_callers, err);
}

void mcp_make_room_for_sandbox(struct mcp_exchange *exchange, mcp_next_stage *then)
{
    start(exchange, make_room, then);
}

static bool note_sandbox(struct database_call *call, struct error *err)
{
    struct session_work *work = call->context;
    if (!mcp_session_note_sandbox(call->db, &work->session, err))
        return false;
    if (!work->session.is_known)
        arena_append_copy(&call->arena, &work->sandboxes_to_close, work->session.key.name);
    return true;
}

void mcp_note_sandbox(struct mcp_exchange *exchange, mcp_next_stage *then)
{
    start(exchange, note_sandbox, then);
}
