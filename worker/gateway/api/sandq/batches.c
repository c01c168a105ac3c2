/* /v1/batches/{batch} scores a batch as `sandq audit stats --batch` does. */
#include <inttypes.h>

#include "common/json_write.h"
#include "common/utf8.h"
#include "db/samples.h"
#include "gateway/api/sandq/audit_call.h"
#include "gateway/api/sandq/handlers.h"

#define UNKNOWN_BATCH                                                                              \
    "the tenant has no job with that context.batch; replays and steps of sessions do not count"

enum { MAX_TASKS_SHOWN = 1000 };

static void put_counts(struct buf *out, const struct sample_counts *counts)
{
    json_put_int(out, "passed", (int64_t)counts->of[SAMPLE_PASSED]);
    json_put_int(out, "failed", (int64_t)counts->of[SAMPLE_FAILED]);
    json_put_int(out, "unscored", (int64_t)samples_unscored(counts));
}

/* Only workers write these two columns, so their values need no escapes as names. */
static void put_endings(struct buf *out, const char *name, const struct db_rows *rows,
                        enum ending_column column)
{
    json_open_object(out, name);
    for (size_t row = 0; row < db_row_count(rows); row++) {
        const char *ending = db_cell(rows, row, (int)column).data;
        if (ending)
            json_put_int(out, ending, db_cell_int(rows, row, ENDING_SAMPLES));
    }
    json_close_object(out);
}

static void put_pass_at_k(struct buf *out, const struct scores *scores)
{
    struct k_values k = k_values_default(scores);
    json_open_object(out, "pass_at");
    for (size_t i = 0; i < k.count; i++) {
        char name[24];
        text_format(name, sizeof name, "%" PRIu64, k.items[i]);
        json_put_double(out, name, scores_pass_at_k(scores, k.items[i]));
    }
    json_close_object(out);
}

static void put_tasks(struct buf *out, struct scores *scores)
{
    size_t shown = scores_arrange(scores, MAX_TASKS_SHOWN);
    json_open_array(out, "tasks");
    for (size_t i = 0; i < shown; i++) {
        const struct task_scores *task = scores->tasks[i];
        json_open_object(out, NULL);
        json_put_text(out, "task", task->name);
        json_put_int(out, "samples", (int64_t)samples_scored(&task->counts));
        put_counts(out, &task->counts);
        json_close_object(out);
    }
    json_close_array(out);
    json_put_bool(out, "truncated", shown < scores->task_count);
}

static bool put_batch(struct audit_call *call, const struct audit_filter *filter,
                      struct scores *scores, struct error *err)
{
    uint64_t runs = samples_scored(&scores->all) + samples_unscored(&scores->all);
    if (!runs)
        return audit_call_refuse(call, 404, "batch_not_found", UNKNOWN_BATCH);
    AUTO_ROWS struct db_rows *endings = audit_count_endings(call->db, filter, err);
    if (!endings)
        return false;
    struct buf *out = call->out;
    out->max = 4 * MIB;
    json_open_object(out, NULL);
    json_put_text(out, "batch", filter->values[FILTER_BATCH].items[0]);
    json_put_int(out, "runs", (int64_t)runs);
    put_counts(out, &scores->all);
    put_endings(out, "verdicts", endings, ENDING_VERDICT);
    put_endings(out, "statuses", endings, ENDING_STATUS);
    put_pass_at_k(out, scores);
    put_tasks(out, scores);
    json_close_object(out);
    return true;
}

static bool score_batch(struct audit_call *call, struct error *err)
{
    struct audit_filter filter = {
        .values[FILTER_BATCH] = {.items = call->context, .count = 1},
        .values[FILTER_TENANT] = {.items = &call->tenant, .count = 1},
    };
    if (!audit_call_check_filter(call, &filter, err))
        return false;
    AUTO_SCORES struct scores scores = {0};
    uint64_t changed = 0;
    if (audit_count_samples(call->db, &(struct sample_selection){.filter = &filter}, &scores,
                            &changed, err))
        return put_batch(call, &filter, &scores, err);
    return err->code == ERR_TOO_LARGE &&
           audit_call_refuse(call, 422, "batch_too_large",
                             "the batch names more than %d tasks, which is too many to score",
                             MAX_SCORED_TASKS);
}

void serve_get_batch(struct request *request, const struct gateway_services *services)
{
    (void)services;
    if (!utf8_is_text(span_of(request->path_id))) {
        request_fail(request, NULL, 404, "batch_not_found", UNKNOWN_BATCH);
        return;
    }
    struct audit_call *call = audit_call_create(request, sizeof(const char *));
    *(const char **)call->context = arena_copy(call->arena, span_of(request->path_id));
    call->read = score_batch;
    audit_call_start(call);
}
