#include "db/totals.h"

#include <string.h>

static const struct grouping groupings[] = {
    {"status", "status", "status", false},
    {"language", "language", "language", false},
    {"tenant", "tenant", "tenant", false},
    {"user", "user_id", "user_id", false},
    {"agent", "agent_id", "agent_id", false},
    {"worker", "worker", "worker", false},
    {"day", "day", "to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')", true},
    {"hour", "hour", "to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:00')", true},
};

const struct grouping *grouping_find(const char *name, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(groupings); i++)
        if (strcmp(name, groupings[i].name) == 0)
            return &groupings[i];
    error_format(err, ERR_INVALID, "cannot group by \"%.80s\"; choose from", name);
    for (size_t i = 0; i < ARRAY_LEN(groupings); i++)
        error_suffix(err, "%s %s", i ? "," : "", groupings[i].name);
    return NULL;
}

struct db_rows *audit_totals(struct db *db, const struct audit_filter *filter,
                             const struct grouping *grouping, int64_t limit, struct error *err)
{
    AUTO_QUERY struct query query = query_begin(
        "SELECT key, count(*)::text, count(*) FILTER (WHERE status = 'ok')::text,"
        " percentile_disc(0.5) WITHIN GROUP (ORDER BY wall_ms)::text,"
        " percentile_disc(0.95) WITHIN GROUP (ORDER BY wall_ms)::text,"
        " max(wall_ms)::text, sum(cpu_ms)::text, max(memory_peak_kb)::text FROM (SELECT ");
    buf_printf(&query.sql, "%s AS key, status, wall_ms, cpu_ms, memory_peak_kb", grouping->sql);
    query_add_selection(&query, filter);
    query_add(&query, ") AS runs GROUP BY ROLLUP (key) ORDER BY GROUPING(key) DESC, ");
    query_add(&query, grouping->by_time ? "key DESC" : "count(*) DESC, key");
    query_add_value(&query, " LIMIT ", db_int(limit + 1));
    return query_run(db, &query, err);
}
