#include "gateway/api/sandq/audit_call.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/whole_number.h"
#include "db/samples.h"
#include "gateway/buffer_limit.h"
#include "gateway/services.h"

#define UNKNOWN_RUN "the tenant has no run of that number; GET /v1/runs lists those that it has"

bool audit_call_refuse(struct audit_call *call, unsigned status, const char *code,
                       const char *format, ...)
{
    char *message = arena_alloc(call->arena, KIB);
    va_list args;
    va_start(args, format);
    vsnprintf(message, KIB, format, args);
    va_end(args);
    call->refusal = (struct http_error){.status = status, .code = code, .message = message};
    return false;
}

static bool run(struct database_call *base, struct error *err)
{
    struct audit_call *call = base->context;
    uint32_t timeout_s = call->config->gateway.audit_timeout_s;
    call->db = db_pool_begin_reading(base->db, timeout_s, err);
    if (!call->db)
        return false;
    bool ok = call->read(call, err);
    if (!ok && !call->refusal.status && db_was_cut_short(call->db))
        audit_call_refuse(call, 504, "audit_timeout",
                          "reading this takes more than %u s, which is "
                          "gateway.audit_timeout_s; choose fewer runs, or use `sandq audit`",
                          timeout_s);
    db_pool_end_reading(base->db, call->db, MAX(call->out->len, call->content_bytes));
    return ok || call->refusal.status;
}

static void answer_with_json(struct request *request, struct buf *out)
{
    if (out->overflowed) {
        request_fail(request, NULL, 500, "answer_too_large",
                     "the answer is too large for the gateway; use `sandq audit`");
    } else if (!buffer_limit_allows_result(request, out->len)) {
        request_fail(request, NULL, 429, "too_many_requests",
                     "the gateway holds as many bytes as gateway.max_buffered_mb allows; try again "
                     "shortly");
    } else {
        request_answer_json(request, 200, *out);
        request_add_header(request, "X-Content-Type-Options", "nosniff");
        *out = (struct buf){0};
    }
}

static void done(struct request *request, struct database_call *base)
{
    struct audit_call *call = base->context;
    if (call->refusal.status)
        request_answer_error(request, call->refusal);
    else if (call->done)
        call->done(request, call);
    else
        answer_with_json(request, call->out);
}

struct audit_call *audit_call_create(struct request *request, size_t context_size)
{
    struct database_call *base = database_call_create(request, sizeof(struct audit_call));
    base->threads = request->services->audit_threads;
    base->fair_tenant = request->tenant;
    base->run = run;
    base->done = done;
    struct audit_call *call = base->context;
    *call = (struct audit_call){
        .config = request->config,
        .tenant = request->tenant,
        .context = arena_alloc(&base->arena, context_size),
        .arena = &base->arena,
        .out = &base->out,
        .base = base,
    };
    return call;
}

void audit_call_start(struct audit_call *call)
{
    database_call_start(call->base);
}

void audit_call_start_on_run(struct request *request,
                             bool (*read_run)(struct audit_call *call, struct error *err))
{
    int64_t run_number = audit_run_in_path(request);
    if (!run_number)
        return;
    struct audit_call *call = audit_call_create(request, sizeof run_number);
    *(int64_t *)call->context = run_number;
    call->read = read_run;
    audit_call_start(call);
}

bool audit_call_read_run(struct audit_call *call, int64_t run_number, struct db_rows **rows,
                         struct record *record, struct error *err)
{
    if (!record_read_of_tenant(call->db, call->tenant, run_number, rows, record, err))
        return false;
    call->content_bytes += record->fields[RECORD_JOB].len + record->fields[RECORD_RESULT].len;
    return record->fields[RECORD_RUN].data ||
           audit_call_refuse(call, 404, "run_not_found", UNKNOWN_RUN);
}

bool audit_call_check_filter(struct audit_call *call, const struct audit_filter *filter,
                             struct error *err)
{
    bool is_complete = true;
    if (filter_reads_scoring(filter) && !scoring_backfill_is_done(call->db, &is_complete, err))
        return false;
    return is_complete ||
           audit_call_refuse(call, 503, "audit_not_ready",
                             "the workers are still indexing the runs from before the upgrade by "
                             "batch, task and verdict; try again later");
}

int64_t audit_run_in_path(struct request *request)
{
    int64_t run_number = 0;
    if (!whole_number_parse("", request->path_id, 1, MAX_RUN, &run_number, &(struct error){0}))
        request_fail(request, NULL, 404, "run_not_found", UNKNOWN_RUN);
    return run_number;
}
