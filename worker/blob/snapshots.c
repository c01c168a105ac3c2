#include "blob/snapshots.h"

#include "blob/backend.h"
#include "common/json_write.h"
#include "common/timestamp.h"

enum { NAME, SESSION, LANGUAGE, SIZE, TAKEN_MS };

static void put_snapshot(const struct db_rows *rows, size_t row, struct buf *out)
{
    char taken_at[TIMESTAMP_SIZE];
    timestamp_format(db_cell_int(rows, row, TAKEN_MS), taken_at);
    json_open_object(out, NULL);
    json_put_span(out, "snapshot", db_cell(rows, row, NAME));
    json_put_span(out, "session", db_cell(rows, row, SESSION));
    json_put_span(out, "language", db_cell(rows, row, LANGUAGE));
    json_put_int(out, "size", db_cell_int(rows, row, SIZE));
    json_put_text(out, "taken_at", taken_at);
    json_close_object(out);
}

bool snapshots_list(const struct blob_store *store, const char *tenant, const char *after,
                    struct buf *out, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT name, session, lineage -> -1 ->> 'language', size::text,"
               " (extract(epoch FROM taken_at) * 1000)::bigint::text "
               "FROM checkpoints WHERE tenant = $1 AND NOT automatic AND name > coalesce($2, '') "
               "ORDER BY name LIMIT $3",
        DB_VALUES(db_text(tenant), db_text(after), db_int(SNAPSHOTS_PER_PAGE + 1)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(store->db, &statement, err);
    if (!rows)
        return false;
    size_t count = MIN(db_row_count(rows), SNAPSHOTS_PER_PAGE);
    json_open_array(out, "snapshots");
    for (size_t row = 0; row < count; row++)
        put_snapshot(rows, row, out);
    json_close_array(out);
    json_put_text(out, "next",
                  db_row_count(rows) > count ? db_cell(rows, count - 1, NAME).data : NULL);
    return true;
}

bool snapshots_delete(const struct blob_store *store, const char *tenant, const char *name,
                      struct error *err)
{
    struct db_statement statement = {
        .sql = "DELETE FROM checkpoints WHERE tenant = $1 AND name = $2 AND NOT automatic",
        DB_VALUES(db_text(tenant), db_text(name)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(store->db, &statement, err);
    if (rows && db_rows_changed(rows) == 0)
        return error_set(err, ERR_NOT_FOUND, "the tenant has no snapshot \"%s\"", name);
    return rows != NULL;
}
