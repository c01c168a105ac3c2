#include "db/filter.h"

#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"
#include "common/whole_number.h"
#include "job/status.h"
#include "job/verdict.h"

static const char *const columns[FILTER_KEY_COUNT] = {
    [FILTER_RUN] = "run",         [FILTER_ID] = "id",
    [FILTER_USER] = "user_id",    [FILTER_AGENT] = "agent_id",
    [FILTER_TENANT] = "tenant",   [FILTER_SESSION] = "session",
    [FILTER_STATUS] = "status",   [FILTER_LANGUAGE] = "language",
    [FILTER_TASK] = "task",       [FILTER_BATCH] = "batch",
    [FILTER_VERDICT] = "verdict", [FILTER_SESSION_RUN] = "session_run",
};

const char *filter_column(enum filter_key key)
{
    return columns[key];
}

bool filter_reads_scoring(const struct audit_filter *filter)
{
    const struct strings *values = filter->values;
    return values[FILTER_TASK].count || values[FILTER_BATCH].count || values[FILTER_VERDICT].count;
}

static bool check_status(const char *label, const char *name, struct error *err)
{
    static const char *const unfinished[] = {"running", "abandoned", "interrupted"};
    enum status status = STATUS_OK;
    if (status_parse(name, &status))
        return true;
    for (size_t i = 0; i < ARRAY_LEN(unfinished); i++)
        if (strcmp(name, unfinished[i]) == 0)
            return true;
    error_format(err, ERR_INVALID, "unknown status \"%.80s\"; give one to each %s:", name, label);
    for (status = STATUS_OK; status < STATUS_COUNT; status++)
        error_suffix(err, "%s %s", status ? "," : "", status_name(status));
    for (size_t i = 0; i < ARRAY_LEN(unfinished); i++)
        error_suffix(err, ", %s", unfinished[i]);
    return false;
}

static bool check_verdict(const char *label, const char *name, struct error *err)
{
    if (verdict_parse(name) != VERDICT_NONE)
        return true;
    error_format(err, ERR_INVALID, "unknown verdict \"%.80s\"; give one to each %s:", name, label);
    for (enum verdict verdict = VERDICT_ACCEPTED; verdict < VERDICT_COUNT; verdict++)
        error_suffix(err, "%s %s", verdict == VERDICT_ACCEPTED ? "" : ",", verdict_name(verdict));
    return false;
}

bool filter_check_value(enum filter_key key, const char *label, const char *value,
                        struct error *err)
{
    int64_t run = 0;
    if (!*value || !utf8_is_text(span_of(value)))
        return error_set(err, ERR_INVALID, "the value of %s is %s", label,
                         *value ? "not UTF-8" : "empty");
    if (key == FILTER_RUN || key == FILTER_SESSION_RUN)
        return whole_number_parse(label, value, 1, MAX_RUN, &run, err);
    if (key == FILTER_STATUS)
        return check_status(label, value, err);
    if (key == FILTER_VERDICT)
        return check_verdict(label, value, err);
    return true;
}

struct query query_begin(const char *sql)
{
    struct query query = {.sql.max = 16 * KIB};
    query_add(&query, sql);
    return query;
}

void query_add(struct query *query, const char *sql)
{
    buf_add_text(&query->sql, sql);
}

void query_add_value(struct query *query, const char *sql, struct db_value value)
{
    if (query->count == QUERY_MAX_VALUES)
        abort(); /* The count depends on the code alone. */
    query->values[query->count++] = value;
    buf_printf(&query->sql, "%s$%zu", sql, query->count);
}

/* In PostgreSQL's text form: {"a","b\"c"}. */
static const char *array_of(struct strings texts, struct arena *arena)
{
    AUTO_BUF struct buf array = {.max = 64 * MIB}; /* Far more than a command line holds. */
    for (size_t i = 0; i < texts.count; i++) {
        buf_add_text(&array, i ? "\",\"" : "{\"");
        for (const char *at = texts.items[i]; *at; at++) {
            if (strchr("\"\\", *at))
                buf_add_text(&array, "\\");
            buf_add(&array, at, 1);
        }
    }
    buf_add_text(&array, "\"}");
    return arena_copy(arena, buf_span(&array));
}

static void add_choice(struct query *query, const char *column, struct strings values)
{
    buf_printf(&query->sql, " AND %s = ", column);
    query_add_value(query, "ANY (", db_text(array_of(values, &query->arena)));
    query_add(query, ")");
}

static void add_time(struct query *query, const char *sql, int64_t wall_ms)
{
    char *text = arena_alloc(&query->arena, TIMESTAMP_SIZE);
    timestamp_format(MAX(wall_ms, 0), text);
    query_add_value(query, sql, db_text(text));
}

void query_add_selection(struct query *query, const struct audit_filter *filter)
{
    query_add(query, " FROM code_executions AS e WHERE true");
    for (size_t key = 0; key < FILTER_KEY_COUNT; key++)
        if (filter->values[key].count)
            add_choice(query, columns[key], filter->values[key]);
    if (filter->has_since)
        add_time(query, " AND started_at >= ", filter->since_wall_ms);
    if (filter->has_until)
        add_time(query, " AND started_at < ", filter->until_wall_ms);
    if (filter->without_replays)
        query_add(query, " AND replay_of IS NULL");
}

void query_add_place(struct query *query, const char *comparison, const struct run_place *place)
{
    if (!place->run)
        return;
    buf_printf(&query->sql, " AND (started_at, run) %s ", comparison);
    query_add_value(query, "(", db_text(place->time));
    query_add_value(query, ", ", db_int(place->run));
    query_add(query, ")");
}

/* For a common value the planner would walk the index of time, expecting matches at once, and read
 * the whole table if they all lie at its far end. So a column that has one value leads the order:
 * that changes no row's place, but only the column's own index provides it. (With "=" in place of
 * "= ANY", the planner would see through this.) The `e.` is since a bare name could mean a
 * selected column, which is text. */
void query_add_order(struct query *query, const struct audit_filter *filter, bool oldest_first)
{
    const char *direction = oldest_first ? "ASC" : "DESC";
    size_t key = 0;
    while (key < FILTER_KEY_COUNT && filter->values[key].count != 1)
        key++;
    query_add(query, " ORDER BY ");
    if (key < FILTER_KEY_COUNT)
        buf_printf(&query->sql, "e.%s %s, ", columns[key], direction);
    buf_printf(&query->sql, "e.started_at %s, e.run %s", direction, direction);
}

struct db_rows *query_run(struct db *db, const struct query *query, struct error *err)
{
    struct db_statement statement = {
        .sql = buf_text(&query->sql), .values = query->values, .count = query->count};
    return db_query(db, &statement, err);
}

void query_free(struct query *query)
{
    buf_free(&query->sql);
    arena_free(&query->arena);
}
