#include "db/pins.h"

bool pins_read(struct db_pool *db, const char *key, struct buf *resolved, struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH expired AS (DELETE FROM resolved_dependencies WHERE expires_at <= now()) "
               "SELECT resolved FROM resolved_dependencies WHERE key = $1 AND expires_at > now()",
        DB_VALUES(db_text(key)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (rows && db_row_count(rows))
        buf_add_span(resolved, db_cell(rows, 0, 0));
    return rows != NULL;
}

bool pins_write(struct db_pool *db, const char *key, const char *resolved, uint32_t life_s,
                struct error *err)
{
    struct db_statement statement = {
        .sql =
            "INSERT INTO resolved_dependencies VALUES ($1, $2, now() + make_interval(secs => $3)) "
            "ON CONFLICT DO NOTHING",
        DB_VALUES(db_text(key), db_text(resolved), db_int(life_s)),
    };
    return db_pool_execute(db, &statement, err);
}

bool pins_forget(struct db_pool *db, const char *key, struct error *err)
{
    struct db_statement statement = {.sql = "DELETE FROM resolved_dependencies WHERE key = $1",
                                     DB_VALUES(db_text(key))};
    return db_pool_execute(db, &statement, err);
}
