#include "db/e2b_sandboxes.h"

#include <string.h>

#define MS(time) "(extract(epoch FROM " time ") * 1000)::bigint::text"
/* clang-format off */
#define COLUMNS                                                                                    \
    "e2b_state(s), (s).name, (s).tenant, (s).key_mark, (s).sealed_id, (s).session, (s).snapshot,"  \
    " (s).state, (s).names_used::text, (s).template, (s).metadata::text, (s).timeout_s::text,"     \
    " coalesce((s).retention_s, 0)::text, (s).auto_pause::text, (s).auto_resume::text,"            \
    " (s).limits::text, (s).request_hash, " MS("(s).started_at") ", " MS("(s).end_at") ", "        \
    MS("CASE WHEN e2b_state(s) = 'paused' AND isfinite(e2b_expiry(s))"                             \
       " THEN e2b_expiry(s) ELSE 'epoch' END")
/* clang-format on */

enum {
    STATE,
    NAME,
    TENANT,
    KEY_MARK,
    SEALED_ID,
    SESSION,
    SNAPSHOT,
    STORED_STATE,
    NAMES_USED,
    TEMPLATE,
    METADATA,
    TIMEOUT,
    RETENTION,
    AUTO_PAUSE,
    AUTO_RESUME,
    LIMITS,
    REQUEST_HASH,
    STARTED,
    END,
    EXPIRES,
    WAS_CHANGED,
    COLUMN_COUNT
};

static enum e2b_state state_named(struct span name)
{
    if (span_is(name, "running"))
        return E2B_RUNNING;
    if (span_is(name, "paused"))
        return E2B_PAUSED;
    return span_is(name, "starting") ? E2B_STARTING : E2B_DEAD;
}

static struct span copy_cell(const struct db_rows *rows, size_t at, int column, struct arena *arena)
{
    struct span cell = db_cell(rows, at, column);
    if (cell.data)
        cell.data = arena_copy(arena, cell);
    return cell;
}

static struct e2b_row read_row(const struct db_rows *rows, size_t at, struct arena *arena)
{
    struct span cells[COLUMN_COUNT];
    for (int i = 0; i < COLUMN_COUNT; i++)
        cells[i] = copy_cell(rows, at, i, arena);
    return (struct e2b_row){
        .state = state_named(cells[STATE]),
        .name = cells[NAME].data,
        .tenant = cells[TENANT].data,
        .key_mark = cells[KEY_MARK].data,
        .sealed_id = cells[SEALED_ID],
        .session = cells[SESSION].data,
        .snapshot = cells[SNAPSHOT].data,
        .is_pausing = span_is(cells[STORED_STATE], "pausing"),
        .names_used = db_cell_int(rows, at, NAMES_USED),
        .terms.template = cells[TEMPLATE].data,
        .terms.metadata = cells[METADATA],
        .terms.timeout_s = db_cell_int(rows, at, TIMEOUT),
        .terms.retention_s = db_cell_int(rows, at, RETENTION),
        .terms.auto_pause = span_is(cells[AUTO_PAUSE], "true"),
        .terms.auto_resume = span_is(cells[AUTO_RESUME], "true"),
        .limits = cells[LIMITS],
        .request_hash = cells[REQUEST_HASH].data,
        .started_ms = db_cell_int(rows, at, STARTED),
        .end_ms = db_cell_int(rows, at, END),
        .expires_ms = db_cell_int(rows, at, EXPIRES),
        .was_changed = span_is(cells[WAS_CHANGED], "true"),
    };
}

static bool query_row(struct e2b_table table, const struct db_statement *statement,
                      struct e2b_row *row, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = db_pool_query(table.db, statement, err);
    if (!rows)
        return false;
    *row = db_row_count(rows) ? read_row(rows, 0, table.arena) : (struct e2b_row){0};
    return true;
}

static struct db_value db_flag(bool value)
{
    return db_text(value ? "true" : "false");
}

bool e2b_rows_find(struct e2b_table table, const char *name, struct e2b_row *row, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT " COLUMNS ", 'false' FROM e2b_sandboxes AS s WHERE name = $1",
        DB_VALUES(db_text(name)),
        .prepared = true,
    };
    return query_row(table, &statement, row, err);
}

bool e2b_rows_add(struct e2b_table table, const char *queue_prefix, const char *retry_key,
                  struct e2b_row *row, struct error *err)
{
    const struct e2b_terms *terms = &row->terms;
    struct db_statement add = {
        .sql = "INSERT INTO e2b_sandboxes (name, session, key_mark, sealed_id, tenant,"
               " queue_prefix, template, metadata, timeout_s, retention_s, auto_pause, auto_resume,"
               " retry_key, request_hash, due_at) VALUES ($1, $1, $2, $3, $4, $5, $6, $7, $8,"
               " nullif($9::bigint, 0), $10, $11, $12, $13, now() + e2b_step_time())"
               " ON CONFLICT DO NOTHING",
        DB_VALUES(db_text(row->name), db_text(row->key_mark), db_bytes(row->sealed_id),
                  db_text(row->tenant), db_text(queue_prefix), db_text(terms->template),
                  db_text(terms->metadata.data), db_int(terms->timeout_s),
                  db_int(terms->retention_s), db_flag(terms->auto_pause),
                  db_flag(terms->auto_resume), db_text(retry_key), db_text(row->request_hash))};
    struct db_statement find = {
        .sql = "SELECT " COLUMNS ", (name = $1)::text FROM e2b_sandboxes AS s"
               " WHERE name = $1 OR (tenant = $2 AND retry_key = $3)",
        DB_VALUES(db_text(row->name), db_text(row->tenant), db_text(retry_key))};
    return db_pool_execute(table.db, &add, err) && query_row(table, &find, row, err);
}

bool e2b_rows_reseal(struct db_pool *db, const struct e2b_row *row, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE e2b_sandboxes SET key_mark = $2, sealed_id = $3 WHERE name = $1",
        DB_VALUES(db_text(row->name), db_text(row->key_mark), db_bytes(row->sealed_id))};
    return db_pool_execute(db, &statement, err);
}

bool e2b_rows_change(struct e2b_table table, const struct e2b_change *change, struct e2b_row *row,
                     struct error *err)
{
    static const char *const names[] = {
        [E2B_READ] = "read",       [E2B_OPENED] = "opened",         [E2B_NOT_OPENED] = "not_opened",
        [E2B_CONNECT] = "connect", [E2B_TIMEOUT] = "timeout",       [E2B_RETAIN] = "retain",
        [E2B_PAUSE] = "pause",     [E2B_NOT_PAUSED] = "not_paused", [E2B_FORK] = "fork",
        [E2B_KILL] = "kill",
    };
    struct db_statement statement = {
        .sql = "SELECT " COLUMNS ", was_made::text FROM e2b_change($1, $2, $3, $4, $5)",
        DB_VALUES(db_text(names[change->kind]), db_text(change->tenant), db_text(change->name),
                  db_text(change->subject), db_int(change->seconds))};
    return query_row(table, &statement, row, err);
}

#define TIME_OF(ms) "timestamptz 'epoch' + " ms "::bigint * interval '1 millisecond'"
/* OFFSET keeps the costly e2b_state out of the inner query, so it stops once the page is full. */
/* clang-format off */
#define LIST_SQL(beyond, order)                                                                    \
    "SELECT " COLUMNS ", 'false' FROM (SELECT s FROM e2b_sandboxes AS s"                           \
    " WHERE tenant = $1 AND metadata @> $2 AND ($3::text IS NULL OR template = $3)"                \
    " AND started_at >= " TIME_OF("$4")                                                            \
    " AND ($5::text IS NULL OR (started_at, name) " beyond " (" TIME_OF("$6") ", $5))"             \
    " ORDER BY started_at " order ", name " order " OFFSET 0) AS sorted"                           \
    " WHERE e2b_state(s) IN ($7, $8) LIMIT $9"
/* clang-format on */

bool e2b_rows_list(struct e2b_table table, const struct e2b_filter *filter, struct e2b_row **rows,
                   size_t *count, struct error *err)
{
    struct db_statement statement = {
        .sql = filter->oldest_first ? LIST_SQL(">", "ASC") : LIST_SQL("<", "DESC"),
        DB_VALUES(db_text(filter->tenant), db_text(filter->metadata), db_text(filter->template),
                  db_int(filter->started_after_ms), db_text(filter->after_name),
                  db_int(filter->after_ms), db_text(filter->running ? "running" : ""),
                  db_text(filter->paused ? "paused" : ""), db_int((int64_t)filter->limit))};
    AUTO_ROWS struct db_rows *found = db_pool_query(table.db, &statement, err);
    if (!found)
        return false;
    *count = db_row_count(found);
    *rows = arena_alloc(table.arena, (*count + 1) * sizeof **rows);
    for (size_t i = 0; i < *count; i++)
        (*rows)[i] = read_row(found, i, table.arena);
    return true;
}

bool e2b_rows_sweep(struct e2b_table table, const char *queue_prefix, size_t most,
                    struct e2b_chore **chores, size_t *count, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT *, NULL FROM e2b_sweep_sandboxes($1, $2)"
               " UNION ALL SELECT *, NULL FROM e2b_sweep_leftovers($1, $2)"
               " UNION ALL SELECT NULL, the_tenant, NULL, NULL, the_id FROM e2b_unwanted_turns($2)",
        DB_VALUES(db_text(queue_prefix), db_int((int64_t)most)),
        .prepared = true,
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(table.db, &statement, err);
    if (!rows)
        return false;
    *count = db_row_count(rows);
    *chores = arena_alloc(table.arena, (*count + 1) * sizeof **chores);
    for (size_t i = 0; i < *count; i++)
        (*chores)[i] = (struct e2b_chore){
            .op = copy_cell(rows, i, 0, table.arena).data,
            .tenant = copy_cell(rows, i, 1, table.arena).data,
            .session = copy_cell(rows, i, 2, table.arena).data,
            .snapshot = copy_cell(rows, i, 3, table.arena).data,
            .turn_id = copy_cell(rows, i, 4, table.arena).data,
        };
    return true;
}

bool e2b_rows_release_snapshot(struct db_pool *db, const char *name, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE e2b_leftovers SET due_at = now() WHERE name = $1 AND is_snapshot",
        DB_VALUES(db_text(name))};
    return db_pool_execute(db, &statement, err);
}

bool e2b_snapshots_list(struct e2b_table table, const struct e2b_snapshot_filter *filter,
                        struct strings *names, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT name FROM checkpoints WHERE tenant = $1 AND NOT automatic AND name > $2"
               " AND name !~ '^e2b:[0-9a-f]{32}[.][0-9]+$' AND ($3::text IS NULL OR name = $3)"
               " AND ($4::text IS NULL OR split_part(session, '.', 1) = $4) ORDER BY name LIMIT $5",
        DB_VALUES(db_text(filter->tenant), db_text(filter->after), db_text(filter->name),
                  db_text(filter->sandbox), db_int((int64_t)filter->limit))};
    AUTO_ROWS struct db_rows *rows = db_pool_query(table.db, &statement, err);
    if (!rows)
        return false;
    names->count = db_row_count(rows);
    names->items = arena_alloc(table.arena, (names->count + 1) * sizeof *names->items);
    for (size_t i = 0; i < names->count; i++)
        names->items[i] = copy_cell(rows, i, 0, table.arena).data;
    return true;
}
