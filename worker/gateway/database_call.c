#include "gateway/database_call.h"

#include <stdlib.h>

#include "common/log.h"
#include "gateway/pending_jobs.h"
#include "gateway/services.h"

struct database_call *database_call_create(struct request *request, size_t context_size)
{
    struct database_call *call = must_alloc(sizeof *call);
    *call = (struct database_call){
        .out.max = config_max_message(request->config),
        .threads = request->services->db_threads,
        .request = request,
    };
    call->context = arena_alloc(&call->arena, context_size);
    return call;
}

static void run_call(void *context)
{
    struct database_call *call = context;
    call->ok = call->run(call, &call->err);
    if (!call->ok && call->err.code != ERR_CONFLICT && call->err.code != ERR_OVER_QUOTA)
        log_warn("%s", call->err.message);
}

static void end_call(void *context, struct db_request *work)
{
    struct database_call *call = context;
    struct request *request = call->request;
    if (request) {
        request->database_call = NULL;
        if (call->ok && request->state->stopped)
            request_drop(request);
        else if (call->ok)
            call->done(request, call);
        else
            request_answer_error(request,
                                 http_error_of_database(work->ok ? &call->err : &work->err, NULL));
        /* A client that left meanwhile had no job to cancel. */
        if (request->connection->gone)
            pending_job_abandon(request);
    }
    buf_free(&call->out);
    arena_free(&call->arena);
    free(call);
}

void database_call_start(struct database_call *call)
{
    struct db_request *work = db_request_create(DB_CALL, call->fair_tenant, "");
    work->call = run_call;
    work->done = end_call;
    work->context = call;
    call->request->database_call = call;
    call->db = db_threads_pool(call->threads);
    if (call->fair_tenant)
        db_threads_post_fairly(call->threads, work);
    else
        db_threads_post(call->threads, work);
}

void database_call_abandon(struct request *request)
{
    if (request->database_call)
        request->database_call->request = NULL;
}
