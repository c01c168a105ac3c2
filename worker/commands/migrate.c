/* `sandq migrate` creates or updates the database's tables. */
#include "db/migrate.h"

#include <inttypes.h>
#include <stdio.h>

#include "commands/command.h"

static const char about[] =
    "Creates the audit's tables, or brings them up to date. Workers do the same as they start;\n"
    "this is for doing it ahead of them. It is safe to run at any time.\n";

static const struct command_help help = {
    .usage = "migrate [FLAGS]",
    .about = about,
    .examples = "  SANDQ_DATABASE_URL=postgresql://sandq:secret@db/sandq sandq migrate\n",
    .no_operands = true,
};

static int run(int argc, char **argv)
{
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, NULL))
        return call.exit_code;

    struct error err = {0};
    struct schema_versions versions;
    struct db *db = db_connect(call.config.database.url, &err);
    bool migrated = db && schema_migrate(db, &versions, &err);
    db_close(db);
    if (!migrated)
        return fail(&err);
    if (versions.found == versions.latest)
        printf("The database is up to date, at format %" PRId64 ".\n", versions.latest);
    else
        printf("Migrated the database from format %" PRId64 " to %" PRId64 ".\n", versions.found,
               versions.latest);
    return 0;
}

const struct command migrate_command = {
    .name = "migrate",
    .summary = "create or update the audit's tables",
    .run = run,
};
