#include "db/audit_hosts.h"

#include "common/crypto.h"
#include "common/json_write.h"

/* It has no `session_run`, so that a replay of the session does not take it for a step. */
bool audit_add_hosts(struct db_pool *db, const struct hosts_record *record, struct error *err)
{
    char id[UUID_SIZE];
    AUTO_BUF struct buf result = {.max = record->access.len + KIB};
    uuid_generate(id);
    json_open_object(&result, NULL);
    json_put_text(&result, "id", id);
    json_put_text(&result, "status", "ok");
    json_put_raw(&result, "exit_code", (struct span){0});
    json_put_text(&result, "stdout", "");
    json_put_text(&result, "stderr", "");
    json_put_raw(&result, "access", record->access);
    json_close_object(&result);
    struct db_statement statement = {
        .sql = "INSERT INTO code_executions (tenant, id, worker, user_id, agent_id, session,"
               " result, op, status, worker_fills_scoring, holds_id, finished_at) "
               "VALUES ($1, $2, $3, $4, $5, $6, $7, 'session.hosts', 'ok', true, false, now())",
        DB_VALUES(db_text(record->tenant), db_text(id), db_text(record->worker),
                  db_text(record->user_id), db_text(record->agent_id), db_text(record->session),
                  db_bytes(buf_span(&result))),
    };
    return db_pool_execute(db, &statement, err);
}
