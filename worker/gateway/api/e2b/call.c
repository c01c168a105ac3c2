#include "gateway/api/e2b/call.h"

#include <string.h>

#include "common/json_write.h"
#include "gateway/api/e2b/sweep.h"
#include "gateway/api/steps.h"
#include "gateway/database_call.h"
#include "gateway/services.h"

/* What a database thread is asked, and what it finds. */
struct query {
    struct e2b_change change;
    const char *queue_prefix, *retry_key, *forks_snapshot;
    struct e2b_row row;
};

static const char *copy_of(struct arena *arena, const char *text)
{
    return text ? arena_copy(arena, span_of(text)) : NULL;
}

static struct e2b_table table_of(struct database_call *work)
{
    return (struct e2b_table){.db = work->db, .arena = &work->arena};
}

static void take_row(struct request *request, struct database_call *work)
{
    struct e2b_call *call = request->route_context;
    call->row = ((struct query *)work->context)->row;
    arena_free(&call->row_arena);
    call->row_arena = work->arena;
    work->arena = (struct arena){0};
    if (call->row.was_changed)
        e2b_sweep_soon(&request->state->e2b_sweep);
    call->after_change(request, call);
}

static struct database_call *begin_query(struct e2b_call *call, struct e2b_change change,
                                         e2b_next *next)
{
    struct database_call *work = database_call_create(call->request, sizeof(struct query));
    change.tenant = call->request->tenant;
    change.name = copy_of(&work->arena, call->name);
    change.subject = copy_of(&work->arena, change.subject);
    ((struct query *)work->context)->change = change;
    work->done = take_row;
    call->after_change = next;
    return work;
}

static bool find_row(struct database_call *work, struct error *err)
{
    struct query *query = work->context;
    return e2b_rows_find(table_of(work), query->change.name, &query->row, err);
}

void e2b_call_find(struct e2b_call *call, e2b_next *next)
{
    struct database_call *work = begin_query(call, (struct e2b_change){0}, next);
    work->run = find_row;
    database_call_start(work);
}

static bool change_row(struct database_call *work, struct error *err)
{
    struct query *query = work->context;
    return e2b_rows_change(table_of(work), &query->change, &query->row, err);
}

void e2b_call_change(struct e2b_call *call, struct e2b_change change, e2b_next *next)
{
    struct database_call *work = begin_query(call, change, next);
    work->run = change_row;
    database_call_start(work);
}

static struct query *seal_with_own_key(const struct e2b_call *call, struct database_call *work)
{
    const struct known_key *key = call->request->key;
    struct e2b_identity identity = e2b_identity_of_id(call->id, key);
    struct span sealed = {identity.sealed_id, E2B_ID_LEN};
    struct query *query = work->context;
    query->row = (struct e2b_row){
        .name = query->change.name,
        .tenant = query->change.tenant,
        .key_mark = key ? key->mark : NULL,
        .sealed_id = {arena_copy(&work->arena, sealed), sealed.len},
    };
    return query;
}

static bool add_row(struct database_call *work, struct error *err)
{
    struct query *query = work->context;
    return e2b_rows_add(table_of(work), query->queue_prefix, query->retry_key, &query->row, err);
}

void e2b_call_add(struct e2b_call *call, const struct e2b_terms *terms, const char *retry_key,
                  const char *request_hash, e2b_next *next)
{
    char id[E2B_ID_LEN + 1];
    e2b_id_generate(id);
    e2b_call_set_id(call, id);
    struct database_call *work = begin_query(call, (struct e2b_change){0}, next);
    struct query *query = seal_with_own_key(call, work);
    query->queue_prefix = call->request->config->queue.prefix;
    query->retry_key = copy_of(&work->arena, retry_key);
    query->row.request_hash = copy_of(&work->arena, request_hash);
    query->row.terms = *terms;
    query->row.terms.template = copy_of(&work->arena, terms->template);
    query->row.terms.metadata.data = arena_copy(&work->arena, terms->metadata);
    work->run = add_row;
    database_call_start(work);
}

static bool reseal_row(struct database_call *work, struct error *err)
{
    struct query *query = work->context;
    return e2b_rows_reseal(work->db, &query->row, err) && find_row(work, err);
}

void e2b_call_reseal(struct e2b_call *call, e2b_next *next)
{
    struct database_call *work = begin_query(call, (struct e2b_change){0}, next);
    seal_with_own_key(call, work);
    work->run = reseal_row;
    database_call_start(work);
}

bool e2b_row_unseal(const struct request *request, const struct e2b_row *row,
                    struct e2b_identity *identity, const char **tenant)
{
    const struct gateway_config *config = &request->config->gateway;
    const struct known_key *key = NULL;
    if (row->key_mark)
        key = auth_find_key_by_mark(request->services->auth, row->key_mark);
    if (row->key_mark ? !key : !config->no_auth)
        return false;
    *tenant = key ? key->tenant : config->keyless_tenant;
    return strcmp(*tenant, row->tenant) == 0 &&
           e2b_identity_unseal(row->name, row->sealed_id, key, identity);
}

/* Its beginning and end. */

static bool undo(struct database_call *work, struct error *err)
{
    struct query *query = work->context;
    return (!query->change.subject || change_row(work, err)) &&
           (!query->forks_snapshot ||
            e2b_rows_release_snapshot(work->db, query->forks_snapshot, err));
}

/* A sweep does the same, but minutes later. It is left to that once the gateway is stopping. */
static void free_call(void *context)
{
    struct e2b_call *call = context;
    if ((call->opening || call->forks_snapshot) && !call->request->state->draining) {
        struct e2b_change change = {.kind = E2B_NOT_OPENED, .subject = call->opening};
        struct database_call *work = begin_query(call, change, NULL);
        ((struct query *)work->context)->forks_snapshot =
            copy_of(&work->arena, call->forks_snapshot);
        work->run = undo;
        database_call_start(work);
        database_call_abandon(call->request);
    }
    arena_free(&call->row_arena);
}

void e2b_call_set_id(struct e2b_call *call, const char *id)
{
    e2b_name_of_id(id, call->name);
    text_format(call->id, sizeof call->id, "%s", id);
}

struct e2b_call *e2b_call_begin(struct request *request, const char *id)
{
    struct e2b_call *call = arena_alloc(&request->arena, sizeof *call);
    call->request = request;
    e2b_call_set_id(call, id);
    request->route_context = call;
    request->free_route_context = free_call;
    return call;
}

void e2b_call_end(struct request *request)
{
    free_call(request->route_context);
    request->route_context = NULL;
    request->free_route_context = NULL;
}

/* Steps. */

void e2b_call_snapshot(struct e2b_call *call, const char *snapshot,
                       const struct job_handlers *handlers)
{
    struct buf step = route_step_begin(call->request, OP_SNAPSHOT, call->row.session);
    json_put_text(&step, "snapshot", snapshot);
    e2b_put_deadline(&step);
    route_step_submit(call->request, &step, handlers);
}

static unsigned status_of(const struct result_view *result)
{
    if (result_view_has_error(result, "too_many_sessions") ||
        result_view_has_error(result, "too_many_steps"))
        return 429;
    if (result->status == STATUS_INVALID)
        return http_error_of_invalid_result(result, false).status;
    if (result->status == STATUS_REJECTED)
        return 403;
    return result_is_transient_fault(result) ? 503 : 500;
}

struct http_error e2b_error_of_result(struct request *request, const struct result_view *result)
{
    return (struct http_error){
        .status = status_of(result),
        .code = copy_of(&request->arena, result->error_code ?: result->status_text),
        .message = copy_of(&request->arena, result->error_message ?: result->status_text),
    };
}

bool e2b_check_result(struct request *request, const struct result_view *result)
{
    if (result->status != STATUS_OK)
        request_answer_error(request, e2b_error_of_result(request, result));
    return result->status == STATUS_OK;
}

void e2b_fail_as_dead(struct request *request)
{
    request_fail(request, NULL, 502, "session_not_found", E2B_DEAD_MESSAGE);
}

bool e2b_check_running(const struct e2b_call *call)
{
    if (call->row.state == E2B_PAUSED)
        request_fail(call->request, NULL, 409, "sandbox_paused",
                     "the sandbox is paused; connect to it first");
    else if (call->row.state != E2B_RUNNING)
        e2b_fail_as_dead(call->request);
    return call->row.state == E2B_RUNNING;
}
