#include "db/migrate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/embedded.h"

enum { MIGRATION_TIMEOUT_MS = 3600 * 1000, OLDEST_SERVER = 140000 };

/* 0 for a file that is not a migration. */
static int64_t version_of(const struct embedded_file *file)
{
    return starts_with(file->name, "sql/") ? strtoll(file->name + strlen("sql/"), NULL, 10) : 0;
}

bool schema_inspect(struct db *db, struct schema_versions *versions, struct error *err)
{
    *versions = (struct schema_versions){0};
    for (const struct embedded_file *file = embedded_files; file->name; file++)
        versions->latest = MAX(versions->latest, version_of(file));

    int64_t server = 0;
    int64_t tables = 0;
    const char *count_tables =
        "SELECT count(*)::text FROM pg_tables "
        "WHERE tablename = 'sandq_migrations' AND schemaname = current_schema()";
    if (!db_query_number(db, "SELECT current_setting('server_version_num')", &server, err) ||
        !db_query_number(db, count_tables, &tables, err))
        return false;
    if (tables && !db_query_number(db, "SELECT max(version)::text FROM sandq_migrations",
                                   &versions->found, err))
        return false;
    if (server < OLDEST_SERVER)
        return error_set(err, ERR_INVALID, "the database is too old: use PostgreSQL 14 or later");
    if (versions->found > versions->latest)
        return error_set(err, ERR_INVALID,
                         "the database has format %" PRId64
                         ", and this sandq knows only up to %" PRId64 ": upgrade sandq",
                         versions->found, versions->latest);
    return true;
}

static bool apply(struct db *db, const struct embedded_file *file, struct error *err)
{
    static const char create_table[] =
        "CREATE TABLE IF NOT EXISTS sandq_migrations (version integer PRIMARY KEY,"
        " applied_at timestamptz NOT NULL DEFAULT now())";
    struct db_statement add_version = {
        .sql = "INSERT INTO sandq_migrations (version) VALUES ($1)",
        DB_VALUES(db_int(version_of(file))),
    };
    if (!db_run_script(db, create_table, err) || !db_run_script(db, file->content.data, err) ||
        !db_execute(db, &add_version, err))
        return error_wrap(err, "cannot apply %s", file->name);
    return true;
}

bool schema_migrate(struct db *db, struct schema_versions *versions, struct error *err)
{
    db_set_timeout(db, MIGRATION_TIMEOUT_MS);
    /* Read committed, so that whoever waits for the lock then sees what its holder did. */
    if (!db_run_script(db,
                       "BEGIN ISOLATION LEVEL READ COMMITTED;"
                       "SELECT pg_advisory_xact_lock(hashtextextended('sandq migrations', 0))",
                       err) ||
        !schema_inspect(db, versions, err))
        return false;
    for (const struct embedded_file *file = embedded_files; file->name; file++)
        if (version_of(file) > versions->found && !apply(db, file, err))
            return false;
    return db_run_script(db, "COMMIT", err);
}
