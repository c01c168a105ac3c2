/* /v1/stats counts and times the chosen runs, in buckets of time. */
#include "common/clock.h"
#include "common/json_write.h"
#include "db/reports.h"
#include "gateway/api/sandq/audit_call.h"
#include "gateway/api/sandq/audit_query.h"
#include "gateway/api/sandq/handlers.h"

enum { MINUTE_S = 60, HOUR_S = 60 * MINUTE_S, WHOLE_DAY_S = 24 * HOUR_S, MAX_BUCKETS = 100 };

/* Buckets are numbered from 1970, so that their edges stay put as time passes. */
struct stats {
    struct audit_query query;
    int64_t bucket_s, first_bucket, bucket_count;
};

static int64_t choose_bucket_s(int64_t span_s)
{
    static const int32_t round_s[] = {
        1,      5,          15,         MINUTE_S,    5 * MINUTE_S, 15 * MINUTE_S,
        HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S,
    };
    /* The first bucket and the last may each be partial. */
    int64_t least_s = span_s / (MAX_BUCKETS - 1) + 1;
    for (size_t i = 0; i < ARRAY_LEN(round_s); i++)
        if (round_s[i] >= least_s)
            return round_s[i];
    return roundup(least_s, WHOLE_DAY_S);
}

static void choose_buckets(struct stats *stats)
{
    struct audit_filter *filter = &stats->query.filter;
    int64_t until_ms = MAX(filter->has_until ? filter->until_wall_ms : clock_wall_ms() + 1, 0);
    int64_t since_ms =
        MAX(filter->has_since ? filter->since_wall_ms : until_ms - (int64_t)WHOLE_DAY_S * 1000, 0);
    stats->bucket_s = choose_bucket_s((until_ms - since_ms) / 1000);
    int64_t bucket_ms = stats->bucket_s * 1000;
    stats->first_bucket = since_ms / bucket_ms;
    if (since_ms < until_ms)
        stats->bucket_count = howmany(until_ms, bucket_ms) - stats->first_bucket;
    /* The database's clock may be a little ahead. */
    filter->until_wall_ms = filter->has_until ? until_ms : roundup(until_ms, bucket_ms);
    filter->since_wall_ms = since_ms;
    filter->has_since = filter->has_until = true;
}

/* With no rows, those of no runs. */
static void put_figures(struct buf *out, const struct db_rows *rows, size_t row)
{
    struct span none = {0};
    json_put_int(out, "runs", rows ? db_cell_int(rows, row, TOTAL_RUNS) : 0);
    json_put_int(out, "failed", rows ? db_cell_int(rows, row, TOTAL_FAILED) : 0);
    json_put_raw(out, "wall_ms_p50", rows ? db_cell(rows, row, TOTAL_WALL_MS_P50) : none);
    json_put_raw(out, "wall_ms_p95", rows ? db_cell(rows, row, TOTAL_WALL_MS_P95) : none);
}

/* After the total, the rows have the buckets that are not empty, the latest first. */
static void put_buckets(struct buf *out, const struct stats *stats, const struct db_rows *rows)
{
    size_t row = rows ? db_row_count(rows) - 1 : 0;
    json_open_array(out, "buckets");
    for (int64_t i = 0; i < stats->bucket_count; i++) {
        int64_t bucket = stats->first_bucket + i;
        bool has_runs = row && db_cell_int(rows, row, TOTAL_KEY) == bucket;
        char at[TIMESTAMP_SIZE];
        timestamp_format(bucket * stats->bucket_s * 1000, at);
        json_open_object(out, NULL);
        json_put_text(out, "at", at);
        put_figures(out, has_runs ? rows : NULL, row);
        json_close_object(out);
        if (has_runs)
            row--;
    }
    json_close_array(out);
}

static bool count_runs(struct audit_call *call, struct error *err)
{
    const struct stats *stats = call->context;
    if (!audit_call_check_filter(call, &stats->query.filter, err))
        return false;
    AUTO_ROWS struct db_rows *rows = NULL;
    if (stats->bucket_count && !stats->query.matches_nothing) {
        struct grouping grouping = grouping_by_seconds(stats->bucket_s, call->arena);
        grouping.times_only_code = true;
        rows = audit_totals(call->db, &stats->query.filter, &grouping, MAX_BUCKETS, err);
        if (!rows)
            return false;
    }
    json_open_object(call->out, NULL);
    json_put_int(call->out, "bucket_s", stats->bucket_s);
    json_open_object(call->out, "total");
    put_figures(call->out, rows, 0);
    json_close_object(call->out);
    put_buckets(call->out, stats, rows);
    json_close_object(call->out);
    return true;
}

void serve_stats(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct audit_query query;
    struct error err = {0};
    if (!audit_query_read(request, (struct strings){0}, &query, &err)) {
        request_answer_error(request, http_error_of_bad_request(&err));
        return;
    }
    struct audit_call *call = audit_call_create(request, sizeof(struct stats));
    struct stats *stats = call->context;
    stats->query = audit_query_copy(&query, call->arena);
    choose_buckets(stats);
    call->read = count_runs;
    audit_call_start(call);
}
