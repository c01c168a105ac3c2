#include "db/reports.h"

#include <inttypes.h>
#include <string.h>

#include "common/json_write.h"

bool worker_list_read(struct db *db, const char *queue_prefix, struct worker_list *workers,
                      struct arena *arena, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT name, version, state, slots::text, busy_slots::text, containers::text,"
               " floor(extract(epoch FROM now() - started_at))::text,"
               " greatest(floor(extract(epoch FROM now() - seen_at)), 0)::text "
               "FROM workers WHERE queue_prefix = $1 AND worker_is_alive(name) ORDER BY name",
        DB_VALUES(db_text(queue_prefix)),
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    if (!rows)
        return false;
    workers->count = db_row_count(rows);
    workers->entries = arena_alloc(arena, workers->count * sizeof *workers->entries);
    for (size_t i = 0; i < workers->count; i++)
        workers->entries[i] = (struct listed_worker){
            .name = arena_copy(arena, db_cell(rows, i, 0)),
            .version = arena_copy(arena, db_cell(rows, i, 1)),
            .state = arena_copy(arena, db_cell(rows, i, 2)),
            .slots = db_cell_int(rows, i, 3),
            .busy_slots = db_cell_int(rows, i, 4),
            .containers = db_cell_int(rows, i, 5),
            .uptime_s = db_cell_int(rows, i, 6),
            .silent_s = db_cell_int(rows, i, 7),
        };
    return true;
}

void worker_list_put(const struct worker_list *workers, struct buf *out)
{
    json_open_array(out, "workers");
    for (size_t i = 0; i < workers->count; i++) {
        const struct listed_worker *worker = &workers->entries[i];
        json_open_object(out, NULL);
        json_put_text(out, "name", worker->name);
        json_put_text(out, "state", worker->state);
        json_put_int(out, "slots", worker->slots);
        json_put_int(out, "busy_slots", worker->busy_slots);
        json_put_int(out, "containers", worker->containers);
        json_put_int(out, "uptime_s", worker->uptime_s);
        json_put_int(out, "silent_s", worker->silent_s);
        json_put_text(out, "version", worker->version);
        json_close_object(out);
    }
    json_close_array(out);
}

struct db_rows *session_list_query(struct db *db, const char *tenant, bool with_ended,
                                   struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT tenant, name, language, state,"
               " to_char(changed_at AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"'),"
               " CASE WHEN state <> 'paused' THEN worker END FROM ("
               " SELECT s.tenant, s.name, e.language, s.changed_at, s.worker,"
               "  session_state(s) AS state"
               " FROM sessions s LEFT JOIN code_executions e ON e.run = s.opened_run"
               " WHERE $1::text IS NULL OR s.tenant = $1) known "
               "WHERE state IN ('open', 'paused') OR $2::int = 1 ORDER BY changed_at DESC LIMIT $3",
        DB_VALUES(db_text(tenant), db_int(with_ended), db_int(MAX_SESSIONS_LISTED)),
    };
    return db_query(db, &statement, err);
}

bool session_states_count(struct db *db, struct session_states *totals, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT count(*) FILTER (WHERE now = 'open')::text,"
               " count(*) FILTER (WHERE now = 'paused')::text "
               "FROM sessions AS s, session_state(s) AS now WHERE state IN ('open', 'paused')",
    };
    AUTO_ROWS struct db_rows *rows = db_query(db, &statement, err);
    if (rows)
        *totals = (struct session_states){.open = db_cell_int(rows, 0, 0),
                                          .paused = db_cell_int(rows, 0, 1)};
    return rows != NULL;
}

static const struct grouping groupings[] = {
    {"status", "status", "status", .by_time = false},
    {"verdict", "verdict", "verdict", .reads_scoring = true},
    {"batch", "batch", "batch", .reads_scoring = true},
    {"task", "task", "task", .reads_scoring = true},
    {"language", "language", "language", .by_time = false},
    {"tenant", "tenant", "tenant", .by_time = false},
    {"user", "user_id", "user_id", .by_time = false},
    {"agent", "agent_id", "agent_id", .by_time = false},
    {"worker", "worker", "worker", .by_time = false},
    {"day", "day", "to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')", .by_time = true},
    {"hour", "hour", "to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:00')",
     .by_time = true},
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

struct grouping grouping_by_seconds(int64_t seconds, struct arena *arena)
{
    return (struct grouping){
        .sql = arena_printf(arena, "floor(date_part('epoch', started_at) / %" PRId64 ")::bigint",
                            seconds),
        .by_time = true,
    };
}

struct db_rows *audit_totals(struct db *db, const struct audit_filter *filter,
                             const struct grouping *grouping, int64_t limit, struct error *err)
{
    AUTO_QUERY struct query query = query_begin(
        "SELECT key::text AS name, count(*)::text, count(*) FILTER (WHERE status = 'ok')::text,"
        " percentile_disc(0.5) WITHIN GROUP (ORDER BY wall_ms)::text,"
        " percentile_disc(0.95) WITHIN GROUP (ORDER BY wall_ms)::text,"
        " max(wall_ms)::text, sum(cpu_ms)::text, max(memory_peak_kb)::text,"
        " count(*) FILTER (WHERE status NOT IN ('ok', 'running'))::text FROM (SELECT ");
    buf_printf(&query.sql, "%s AS key, status, %s AS wall_ms, cpu_ms, memory_peak_kb",
               grouping->sql,
               grouping->times_only_code ? "CASE WHEN op IS NULL OR op = 'run' THEN wall_ms END"
                                         : "wall_ms");
    query_add_selection(&query, filter);
    query_add(&query, ") AS runs GROUP BY ROLLUP (key) ORDER BY GROUPING(key) DESC, ");
    query_add(&query, grouping->by_time ? "key DESC" : "count(*) DESC, key");
    query_add_value(&query, " LIMIT ", db_int(limit + 1));
    return query_run(db, &query, err);
}
