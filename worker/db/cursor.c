#include "db/cursor.h"

enum { PAGE_ROWS = 500, COLUMN_IS_LARGE = RECORD_FIELD_COUNT };

/* A run may hold 30 MiB, so only small content comes with its page. A run that keeps blobs is read
 * alone too, since they may be parts of its job. */
#define IS_LARGE "coalesce(length(job), 0) + coalesce(length(result), 0) > 16384"
#define SMALL_CONTENT                                                                              \
    "CASE WHEN NOT " IS_LARGE " THEN job END, CASE WHEN NOT " IS_LARGE " THEN result END, NULL, "  \
    "CASE WHEN " IS_LARGE " OR (SELECT true FROM run_blobs WHERE run = e.run LIMIT 1) THEN '' END"

static void continue_after(struct cursor *cursor, const struct db_rows *rows, size_t row)
{
    struct record record = record_in_row(rows, row);
    cursor->after = record_place(&record);
}

/* All but the LIMIT. */
static struct query page_query(const struct cursor *cursor, bool oldest_first, bool with_content)
{
    struct query query = query_begin("SELECT ");
    record_select_summary(&query);
    query_add(&query, with_content ? SMALL_CONTENT : "NULL, NULL, NULL, NULL");
    query_add_selection(&query, cursor->filter);
    query_add_value(&query, " AND run <= ", db_int(cursor->newest_run));
    query_add_place(&query, oldest_first ? ">" : "<", &cursor->after);
    query_add_order(&query, cursor->filter, oldest_first);
    return query;
}

static bool skip_to_latest(struct cursor *cursor, struct error *err)
{
    AUTO_QUERY struct query query = page_query(cursor, false, false);
    query_add_value(&query, " LIMIT 1 OFFSET ", db_int(cursor->limit));
    AUTO_ROWS struct db_rows *rows = query_run(cursor->db, &query, err);
    if (rows && db_row_count(rows))
        continue_after(cursor, rows, 0);
    return rows != NULL;
}

static bool start(struct cursor *cursor, struct error *err)
{
    struct db_statement newest = {.sql = "SELECT max(run)::text FROM code_executions"};
    AUTO_ROWS struct db_rows *rows = db_query(cursor->db, &newest, err);
    if (!rows)
        return false;
    cursor->newest_run = db_cell_int(rows, 0, 0);
    if (cursor->oldest_first && cursor->limit)
        return skip_to_latest(cursor, err);
    return true;
}

static bool read_next_page(struct cursor *cursor, struct error *err)
{
    if (!cursor->page && !start(cursor, err))
        return false;
    int64_t wanted = cursor->limit ? MIN(cursor->limit - cursor->taken, PAGE_ROWS) : PAGE_ROWS;
    AUTO_QUERY struct query query = page_query(cursor, cursor->oldest_first, cursor->with_content);
    query_add_value(&query, " LIMIT ", db_int(wanted));
    db_rows_release(&cursor->page);
    cursor->page = query_run(cursor->db, &query, err);
    if (!cursor->page)
        return false;
    size_t count = db_row_count(cursor->page);
    cursor->row = 0;
    cursor->taken += (int64_t)count;
    cursor->on_last_page = count < (size_t)wanted || cursor->taken == cursor->limit;
    if (count)
        continue_after(cursor, cursor->page, count - 1);
    return true;
}

static bool has_row(const struct cursor *cursor)
{
    return cursor->page && cursor->row < db_row_count(cursor->page);
}

bool cursor_next(struct cursor *cursor, struct record *record, struct error *err)
{
    *record = (struct record){0};
    while (!record->fields[RECORD_RUN].data) {
        if (!has_row(cursor) && !cursor->on_last_page && !read_next_page(cursor, err))
            return false;
        if (!has_row(cursor))
            return true;
        size_t row = cursor->row++;
        *record = record_in_row(cursor->page, row);
        /* This finds nothing if the run was deleted meanwhile; then the next one is taken. */
        if (db_cell(cursor->page, row, COLUMN_IS_LARGE).data &&
            !record_read(cursor->db, record_int(record, RECORD_RUN), &cursor->large, record, err))
            return false;
    }
    return true;
}

void cursor_free(struct cursor *cursor)
{
    db_rows_release(&cursor->page);
    db_rows_release(&cursor->large);
}
