#include "gateway/api/sandq/job_guard.h"

#include "common/json.h"
#include "db/checkpoints.h"
#include "gateway/api/reserved_names.h"
#include "gateway/database_call.h"
#include "job/open_request.h"

struct fork_check {
    const char *tenant, *checkpoint, *session;
    void (*submit)(struct request *request, struct span job);
};

void job_guard_refuse(struct request *request, const char *field)
{
    request_fail(request, NULL, 403, "reserved_name",
                 "%s: belongs to a sandbox of E2B's SDK or of MCP, which only its own id can drive",
                 field);
}

static bool find_session(struct database_call *call, struct error *err)
{
    struct fork_check *check = call->context;
    return checkpoints_find_session(call->db, check->tenant, check->checkpoint, &check->session,
                                    &call->arena, err);
}

/* One that is unknown now could be a sandbox's by the time that a worker looks. */
static void end_fork_check(struct request *request, struct database_call *call)
{
    const struct fork_check *check = call->context;
    if (!check->session)
        request_fail(request, NULL, 404, "snapshot_not_found",
                     "the tenant does not have that checkpoint; session_lost names the right one");
    else if (is_reserved_name(check->session))
        job_guard_refuse(request, "from");
    else
        check->submit(request, buf_span(&request->route_state));
}

void job_guard_check(struct request *request,
                     void (*submit)(struct request *request, struct span job))
{
    static const char *const fields[] = {"session", "snapshot", "from"};
    struct span job = {0};
    const char *name = NULL;
    /* What is no object is refused when it is submitted. */
    bool is_object = json_check(buf_span(&request->body), &job, &(struct error){0}) &&
                     json_type_of(job) == JSON_OBJECT;
    for (size_t i = 0; is_object && i < ARRAY_LEN(fields); i++) {
        name = json_string(json_get(job, fields[i]), &request->arena).data;
        if (is_reserved_name(name)) {
            job_guard_refuse(request, fields[i]);
            return;
        }
    }
    if (!name || !starts_with(name, AUTOMATIC_CHECKPOINT_PREFIX)) {
        submit(request, buf_span(&request->body));
        return;
    }
    request->route_state = request->body;
    request->body = (struct buf){0};
    struct database_call *call = database_call_create(request, sizeof(struct fork_check));
    *(struct fork_check *)call->context = (struct fork_check){
        .tenant = request->tenant,
        .checkpoint = arena_copy(&call->arena, span_of(name)),
        .submit = submit,
    };
    call->run = find_session;
    call->done = end_fork_check;
    database_call_start(call);
}
