/* POST /v1/runs/{run}/replay runs a recorded job again, and compares as `sandq replay` does. It
 * reads the original, waits for the job as any request does, and reads the original anew.
 * GET /v1/runs/{run}/comparison makes that comparison again, for a replay that the audit has. */
#include <inttypes.h>

#include "common/json.h"
#include "common/json_write.h"
#include "db/run_page.h"
#include "gateway/api/sandq/audit_call.h"
#include "gateway/api/sandq/handlers.h"
#include "gateway/submit.h"
#include "replay/job.h"
#include "replay/report.h"

struct replay_call {
    int64_t run;
    struct span result; /* Of the replay, once it has run. */
};

static bool refuse(struct audit_call *call, const struct replay_skip *skip)
{
    const struct replay_call *replay = call->context;
    return audit_call_refuse(call, 409, skip->reason,
                             "`sandq replay --run %" PRId64 "` skips this run too: %s", replay->run,
                             skip->message);
}

static bool refuse_step(struct audit_call *call, int64_t run)
{
    return audit_call_refuse(call, 409, "session_step",
                             "a session's step means nothing without the steps before it; "
                             "`sandq replay --run %" PRId64 "` replays the whole session",
                             run);
}

static bool put_new_run(struct audit_call *call, const char *id, struct error *err)
{
    struct audit_filter filter = {
        .values[FILTER_ID] = {.items = &id, .count = 1},
        .values[FILTER_TENANT] = {.items = &call->tenant, .count = 1},
    };
    AUTO_RUN_PAGE struct run_page page = {.filter = &filter, .limit = 1};
    if (id && !run_page_read(call->db, &page, err))
        return false;
    json_put_raw(call->out, "run", page.count ? page.records->fields[RECORD_RUN] : span_of(NULL));
    return true;
}

static void put_comparison(const struct replayed_run *run, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf line = {0};
    enum replay_outcome outcome = report_comparison(run, &line);
    out->max = line.len + run->result->json.len + KIB;
    json_open_object(out, NULL);
    json_put_bool(out, "same", outcome == REPLAY_SAME);
    json_put_int(out, "difference_count",
                 (int64_t)json_number(json_get(buf_span(&line), "difference_count")));
    json_open_array(out, "differences");
    for (struct json_members it = {.rest = json_get(buf_span(&line), "differences")};
         json_next(&it);)
        json_put_text(out, NULL,
                      arena_printf(&arena, "%s\n%s",
                                   json_string(json_get(it.value, "field"), &arena).data,
                                   json_string(json_get(it.value, "diff"), &arena).data));
    json_close_array(out);
}

static bool compare(struct audit_call *call, struct error *err)
{
    const struct replay_call *replay = call->context;
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record original;
    if (!audit_call_read_run(call, replay->run, &rows, &original, err))
        return false;
    struct result_view result = result_view_decode(replay->result, call->arena);
    struct replay_skip skip = skip_of_original(&original);
    if (!skip.reason)
        skip = skip_of_result(&result);
    if (skip.reason)
        return refuse(call, &skip);
    put_comparison(&(struct replayed_run){.original = &original, .result = &result}, call->out);
    if (!put_new_run(call, result.id, err))
        return false;
    json_put_raw(call->out, "result", result.json);
    json_close_object(call->out);
    return true;
}

static void on_result(struct request *request, const struct result_view *result, struct buf *json)
{
    struct audit_call *call = audit_call_create(request, sizeof(struct replay_call));
    *(struct replay_call *)call->context = (struct replay_call){
        .run = audit_run_in_path(request),
        .result = {arena_copy(call->arena, result->json), result->json.len},
    };
    /* So that it counts against gateway.max_buffered_mb while the call waits. */
    request->route_state = *json;
    *json = (struct buf){0};
    request_recount(request);
    call->read = compare;
    audit_call_start(call);
}

static void submit(struct request *request, struct audit_call *call)
{
    static const struct job_handlers handlers = {
        .on_result = on_result, .takes_invalid = true, .ends_with_client = true};
    submit_job(request->services->pending_jobs, request, buf_span(call->out), true, &handlers);
}

static bool build_job(struct audit_call *call, struct error *err)
{
    const struct replay_call *replay = call->context;
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record original;
    if (!audit_call_read_run(call, replay->run, &rows, &original, err))
        return false;
    if (original.fields[RECORD_SESSION_RUN].data)
        return refuse_step(call, replay->run);
    struct replay_skip skip = skip_of_record(&original, false);
    if (skip.reason)
        return refuse(call, &skip);
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    struct replay_target target = {.id = arena_printf(call->arena, "replay-%s", uuid),
                                   .original = replay->run};
    replay_job_build(&original, &target, call->out);
    return true;
}

void serve_replay_run(struct request *request, const struct gateway_services *services)
{
    (void)services;
    if (request->body.len && !span_is(buf_span(&request->body), "{}")) {
        request_fail(request, NULL, 400, "invalid_request",
                     "a replay takes no body; `sandq replay` can change the image or the limits");
        return;
    }
    int64_t run = audit_run_in_path(request);
    if (!run)
        return;
    struct audit_call *call = audit_call_create(request, sizeof(struct replay_call));
    ((struct replay_call *)call->context)->run = run;
    call->read = build_job;
    call->done = submit;
    audit_call_start(call);
}

static bool compare_records(struct audit_call *call, const struct record *original,
                            const struct record *replayed)
{
    if (original->fields[RECORD_SESSION_RUN].data)
        return refuse_step(call, record_int(original, RECORD_RUN));
    struct span json = record_object(replayed, RECORD_RESULT);
    if (!json.data || !record_object(original, RECORD_RESULT).data)
        return audit_call_refuse(call, 409, "no_result",
                                 "one of the two runs has no result: it has not ended, or it was "
                                 "erased");
    struct result_view result = result_view_decode(json, call->arena);
    struct replay_skip skip = skip_of_result(&result);
    if (skip.reason)
        return audit_call_refuse(call, 409, skip.reason, "%s", skip.message);
    put_comparison(&(struct replayed_run){.original = original, .result = &result}, call->out);
    json_close_object(call->out);
    return true;
}

static bool compare_recorded(struct audit_call *call, struct error *err)
{
    AUTO_ROWS struct db_rows *replayed_rows = NULL;
    AUTO_ROWS struct db_rows *original_rows = NULL;
    struct record replayed, original;
    if (!audit_call_read_run(call, *(int64_t *)call->context, &replayed_rows, &replayed, err))
        return false;
    if (!replayed.fields[RECORD_REPLAY_OF].data)
        return audit_call_refuse(call, 409, "not_a_replay",
                                 "this run is no replay; give the number of one with `replay_of`");
    if (!audit_call_read_run(call, record_int(&replayed, RECORD_REPLAY_OF), &original_rows,
                             &original, err))
        return false;
    return compare_records(call, &original, &replayed);
}

void serve_get_comparison(struct request *request, const struct gateway_services *services)
{
    (void)services;
    audit_call_start_on_run(request, compare_recorded);
}
