/* Each filter has an index that lists one tenant's runs of one value in order, so a page under one
 * filter is a single short scan. No index serves two. Their page is sought in windows: each scans
 * so many runs in the index that they take furthest, and checks the other filters on those. */
#include "db/run_page.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_WINDOW_RUNS = 256, WINDOW_GROWTH = 4 };

struct window {
    enum filter_key index;
    struct run_place after, last; /* With no `last` it reaches the end. */
};

static bool has_tenant_index(enum filter_key key)
{
    return key != FILTER_RUN && key != FILTER_ID && key != FILTER_TENANT;
}

static const char *direction_of(const struct run_page *page)
{
    return page->oldest_first ? "ASC" : "DESC";
}

/* The filter's time and the place may both say where to start. A scan would start at either, so it
 * is given only the further. */
static void add_selection_after(struct query *query, const struct run_page *page,
                                struct audit_filter filter, const struct run_place *after)
{
    bool *has_time = page->oldest_first ? &filter.has_since : &filter.has_until;
    char time[TIMESTAMP_SIZE];
    timestamp_format(MAX(page->oldest_first ? filter.since_wall_ms : filter.until_wall_ms, 0),
                     time);
    bool is_place_later = strncmp(after->time, time, strcspn(time, "Z")) >= 0;
    if (after->run && is_place_later == page->oldest_first)
        *has_time = false;
    query_add_selection(query, &filter);
    if (!*has_time)
        query_add_place(query, page->oldest_first ? ">" : "<", after);
}

/* Only that index has this collation, and so only it gives this order. filter.c explains ANY. */
static void add_tenant_index_scan(struct query *query, const struct run_page *page,
                                  struct audit_filter rest, const struct window *window)
{
    const struct strings *values = page->filter->values;
    const char *column = filter_column(window->index);
    rest.values[window->index].count = 0;
    rest.values[FILTER_TENANT].count = 0;
    add_selection_after(query, page, rest, &window->after);
    buf_printf(&query->sql, " AND %s IS NOT NULL AND %s::text COLLATE \"C\"", column, column);
    query_add_value(query, " = ANY (ARRAY[", db_text(values[window->index].items[0]));
    query_add_value(query,
                    "]) AND tenant COLLATE \"C\" = ", db_text(values[FILTER_TENANT].items[0]));
    query_add_place(query, page->oldest_first ? "<=" : ">=", &window->last);
    buf_printf(&query->sql, " ORDER BY e.%s::text COLLATE \"C\" %s, e.started_at %s, e.run %s",
               column, direction_of(page), direction_of(page), direction_of(page));
}

static void add_scan(struct query *query, const struct run_page *page, const struct window *window)
{
    if (has_tenant_index(window->index)) {
        add_tenant_index_scan(query, page, *page->filter, window);
    } else {
        add_selection_after(query, page, *page->filter, &window->after);
        query_add_order(query, page->filter, page->oldest_first);
    }
}

/* It asks for one run more than it has room for, to learn whether there is a next page. */
static bool read_window(struct db *db, struct run_page *page, const struct window *window,
                        struct db_rows **rows, struct error *err)
{
    AUTO_QUERY struct query query = query_begin("SELECT ");
    record_select_summary(&query);
    query_add(&query, "NULL, NULL, NULL");
    add_scan(&query, page, window);
    query_add_value(&query, " LIMIT ", db_int((int64_t)(page->limit + 1 - page->count)));
    *rows = query_run(db, &query, err);
    for (size_t row = 0; *rows && row < db_row_count(*rows); row++)
        page->records[page->count++] = record_in_row(*rows, row);
    page->next = window->last;
    return *rows != NULL;
}

/* Sets `last` to the place that so many runs of the window's index reach, if there are so many. */
static bool measure_window(struct db *db, const struct run_page *page, int64_t runs,
                           struct window *window, struct error *err)
{
    struct audit_filter times = *page->filter;
    memset(times.values, 0, sizeof times.values);
    AUTO_QUERY struct query query = query_begin(
        "SELECT " RECORD_TIME_SQL("started_at") ", run::text FROM (SELECT started_at, run");
    add_tenant_index_scan(&query, page, times, window);
    query_add_value(&query, " LIMIT 1 OFFSET ", db_int(runs - 1));
    query_add(&query, ") AS last");
    AUTO_ROWS struct db_rows *rows = query_run(db, &query, err);
    if (rows && db_row_count(rows)) {
        text_format(window->last.time, sizeof window->last.time, "%s", db_cell(rows, 0, 0).data);
        window->last.run = db_cell_int(rows, 0, 1);
    }
    return rows != NULL;
}

static bool reaches_further(const struct run_page *page, const struct run_place *one,
                            const struct run_place *other)
{
    int order = strcmp(one->time, other->time) ?: (one->run > other->run ? 1 : -1);
    return !one->run || !other->run || (order > 0) == page->oldest_first;
}

static bool choose_window(struct db *db, const struct run_page *page, int64_t runs,
                          struct window *best, struct error *err)
{
    *best = (struct window){0};
    for (enum filter_key key = 0; key < FILTER_KEY_COUNT; key++) {
        if (!page->filter->values[key].count || !has_tenant_index(key))
            continue;
        struct window window = {.index = key, .after = page->next};
        if (!measure_window(db, page, runs, &window, err))
            return false;
        if (reaches_further(page, &window.last, &best->last))
            *best = window;
        if (!best->last.run)
            break;
    }
    return true;
}

static bool read_in_windows(struct db *db, struct run_page *page, struct error *err)
{
    int64_t runs = FIRST_WINDOW_RUNS;
    page->next = page->after;
    for (size_t i = 0; i < RUN_PAGE_MAX_WINDOWS; i++, runs *= WINDOW_GROWTH) {
        struct window window;
        if (!choose_window(db, page, runs, &window, err) ||
            !read_window(db, page, &window, &page->rows[i], err))
            return false;
        if (!page->next.run || page->count > page->limit)
            break;
    }
    return true;
}

/* The index that serves the whole page, or FILTER_KEY_COUNT if there is none. One id has few enough
 * runs to check other filters on them all. */
static enum filter_key find_only_index(const struct audit_filter *filter)
{
    enum filter_key found = FILTER_TENANT;
    for (enum filter_key key = 0; key < FILTER_KEY_COUNT; key++) {
        if (!filter->values[key].count || key == FILTER_TENANT)
            continue;
        if (found != FILTER_TENANT)
            return FILTER_KEY_COUNT;
        found = key;
        if (!has_tenant_index(key))
            break;
    }
    return found;
}

bool run_page_read(struct db *db, struct run_page *page, struct error *err)
{
    /* The planner would sort all runs of a value that its statistics take for rare. */
    if (!db_run_script(db, "SET LOCAL enable_sort = off", err))
        return false;
    page->records = must_alloc((page->limit + 1) * sizeof *page->records);
    struct window whole = {.index = find_only_index(page->filter), .after = page->after};
    bool ok = whole.index == FILTER_KEY_COUNT ? read_in_windows(db, page, err)
                                              : read_window(db, page, &whole, page->rows, err);
    if (page->count > page->limit) {
        page->count = page->limit;
        page->next = record_place(&page->records[page->count - 1]);
    }
    return ok;
}

void run_page_free(struct run_page *page)
{
    for (size_t i = 0; i < RUN_PAGE_MAX_WINDOWS; i++)
        db_rows_release(&page->rows[i]);
    free(page->records);
}
