#include "db/checkpoints.h"

#include <inttypes.h>

#include "common/json_write.h"

static struct span copy_cell(const struct db_rows *rows, int column, struct arena *arena)
{
    struct span cell = db_cell(rows, 0, column);
    return cell.data ? (struct span){arena_copy(arena, cell), cell.len} : cell;
}

bool checkpoints_find(struct db_pool *db, const char *tenant, const char *name,
                      struct stored_checkpoint *found, struct arena *arena, struct error *err)
{
    enum { ID, RUN, LAST_RUN, STEP, SIZE, CHANGES, DESCRIPTION, MANIFEST, LINEAGE, NOT_KEPT };
    struct db_statement statement = {
        .sql = "SELECT id::text, session_run::text, last_run::text, step_id, size::text,"
               " changes::text, description, manifest, lineage::text, not_kept "
               "FROM checkpoints WHERE tenant = $1 AND name = $2",
        DB_VALUES(db_text(tenant), db_text(name)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *found = (struct stored_checkpoint){0};
    if (!rows || db_row_count(rows) == 0)
        return rows != NULL;
    *found = (struct stored_checkpoint){
        .id = db_cell_int(rows, 0, ID),
        .session_run = db_cell_int(rows, 0, RUN),
        .last_run = db_cell_int(rows, 0, LAST_RUN),
        .step_id = copy_cell(rows, STEP, arena).data,
        .content = {.description = copy_cell(rows, DESCRIPTION, arena),
                    .manifest = copy_cell(rows, MANIFEST, arena),
                    .lineage = copy_cell(rows, LINEAGE, arena),
                    .not_kept = copy_cell(rows, NOT_KEPT, arena),
                    .size = (uint64_t)db_cell_int(rows, 0, SIZE),
                    .changes = (uint64_t)db_cell_int(rows, 0, CHANGES)},
    };
    return true;
}

bool checkpoints_describe(struct db_pool *db, int64_t id, struct span *description,
                          struct arena *arena, struct error *err)
{
    struct db_statement statement = {.sql = "SELECT description FROM checkpoints WHERE id = $1",
                                     DB_VALUES(db_int(id))};
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *description = rows && db_row_count(rows) ? copy_cell(rows, 0, arena) : (struct span){0};
    return rows != NULL;
}

bool checkpoints_exists(struct db_pool *db, int64_t id, bool *exists, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT EXISTS (SELECT FROM checkpoints WHERE id = $1)::text",
        DB_VALUES(db_int(id))};
    return db_pool_query_bool(db, &statement, exists, err);
}

bool checkpoints_find_room(struct db_pool *db, const struct new_checkpoint *snapshot,
                           uint64_t *bytes, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT used::text, snapshots::text FROM usage_beside_snapshot($1, $2)",
        DB_VALUES(db_text(snapshot->session.tenant), db_text(snapshot->snapshot)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    if ((uint64_t)db_cell_int(rows, 0, 1) >= snapshot->max_snapshots)
        return error_set(err, ERR_OVER_QUOTA,
                         "the tenant has %" PRIu64 " snapshots, which is sessions.max_snapshots",
                         snapshot->max_snapshots);
    *bytes = snapshot->quota - MIN((uint64_t)db_cell_int(rows, 0, 0), snapshot->quota);
    return true;
}

/* The members of a lineage's object are named like the audit's columns. */
static void describe_own_session(const struct new_checkpoint *checkpoint, struct buf *out)
{
    char automatic[AUTOMATIC_NAME_SIZE];
    automatic_checkpoint_name(checkpoint->session_run, automatic);
    json_open_object(out, NULL);
    json_put_text(out, "name", checkpoint->snapshot ?: automatic);
    json_put_text(out, "step_id", checkpoint->step_id);
    json_put_int(out, "changes", (int64_t)checkpoint->content.changes);
    json_put_int(out, "run", checkpoint->session_run);
    json_put_int(out, "last_run", checkpoint->last_run);
    json_put_text(out, "tenant", checkpoint->session.tenant);
    json_put_text(out, "session", checkpoint->session.name);
    json_put_text(out, "language", checkpoint->language);
    json_put_text(out, "user_id", checkpoint->user_id);
    json_put_text(out, "agent_id", checkpoint->agent_id);
    json_close_object(out);
}

static bool follow_verdict(struct span verdict, struct error *err)
{
    if (span_is(verdict, "full"))
        return error_set(err, ERR_OVER_QUOTA, "the tenant has no room left for it");
    if (span_is(verdict, "moved"))
        return error_set(err, ERR_CONFLICT, "the session is no longer this worker's");
    if (span_is(verdict, "erased"))
        return error_set(err, ERR_INVALID, HOLDS_ERASED_WORK);
    if (span_is(verdict, "missing"))
        return error_set(err, ERR_NOT_FOUND, "the store keeps losing its chunks");
    return true;
}

bool checkpoints_commit(struct db_pool *db, const struct new_checkpoint *checkpoint,
                        struct buf *missing, struct error *err)
{
    const struct checkpoint_content *content = &checkpoint->content;
    AUTO_BUF struct buf own = {.max = 16 * KIB};
    describe_own_session(checkpoint, &own);
    struct db_statement statement = {
        .sql = "SELECT verdict, missing "
               "FROM commit_checkpoint($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        DB_VALUES(db_text(buf_text(&own)), db_text(content->lineage.data),
                  db_text(checkpoint->worker), db_int((int64_t)content->size),
                  db_bytes(content->description), db_bytes(content->manifest),
                  db_bytes(content->not_kept), db_bytes(checkpoint->hashes),
                  db_bytes(checkpoint->uploads),
                  checkpoint->snapshot ? db_int((int64_t)checkpoint->quota) : db_text(NULL),
                  db_int((int64_t)checkpoint->max_snapshots)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows) {
        if (err->code == ERR_INVALID)
            err->code = ERR_SYSTEM;
        return false;
    }
    missing->max = checkpoint->hashes.len;
    buf_add_span(missing, db_cell(rows, 0, 1));
    return follow_verdict(db_cell(rows, 0, 0), err);
}

bool checkpoints_copy(struct db_pool *db, const struct new_checkpoint *snapshot,
                      struct span *not_kept, struct arena *arena, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT verdict, not_kept FROM copy_checkpoint($1, $2, $3, $4, $5)",
        DB_VALUES(db_int(snapshot->session_run), db_text(snapshot->snapshot),
                  db_text(snapshot->step_id), db_int((int64_t)snapshot->quota),
                  db_int((int64_t)snapshot->max_snapshots)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    if (!rows)
        return false;
    *not_kept = copy_cell(rows, 1, arena);
    return follow_verdict(db_cell(rows, 0, 0), err);
}

bool checkpoints_release_uploads(struct db_pool *db, const char *tenant, struct span uploads,
                                 struct error *err)
{
    struct db_statement statement = {.sql = "SELECT release_checkpoint_uploads($1, $2)::text",
                                     DB_VALUES(db_text(tenant), db_bytes(uploads))};
    return db_pool_execute(db, &statement, err);
}

bool checkpoints_record_fork(struct db_pool *db, int64_t run,
                             const struct stored_checkpoint *origin, struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE code_executions"
               " SET from_checkpoint = $2, from_session_run = $3, from_last_run = $4,"
               " from_changes = $5 WHERE run = $1",
        DB_VALUES(db_int(run), db_int(origin->id), db_int(origin->session_run),
                  db_int(origin->last_run), db_int((int64_t)origin->content.changes)),
    };
    return db_pool_execute(db, &statement, err);
}

bool checkpoints_delete_automatic(struct db_pool *db, int64_t session_run, struct error *err)
{
    struct db_statement statement = {
        .sql = "DELETE FROM checkpoints WHERE automatic AND session_run = $1",
        DB_VALUES(db_int(session_run)),
    };
    return db_pool_execute(db, &statement, err);
}

bool checkpoints_find_session(struct db_pool *db, const char *tenant, const char *name,
                              const char **session, struct arena *arena, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT session FROM checkpoints WHERE tenant = $1 AND name = $2"
               " UNION ALL SELECT session FROM code_executions WHERE tenant = $1"
               " AND run = substring($2 FROM ':([0-9]{1,18})$')::bigint AND session IS NOT NULL",
        DB_VALUES(db_text(tenant), db_text(name))};
    AUTO_ROWS struct db_rows *rows = db_pool_query(db, &statement, err);
    *session = rows && db_row_count(rows) ? arena_copy(arena, db_cell(rows, 0, 0)) : NULL;
    return rows != NULL;
}
