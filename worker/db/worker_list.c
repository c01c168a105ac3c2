#include "db/worker_list.h"

bool worker_list_read(struct db *db, const char *queue_prefix, struct worker_list *workers,
                      struct arena *arena, struct error *err)
{
    struct db_statement statement = {
        "SELECT name, version, state, slots::text, busy_slots::text, containers::text,"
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
