/* `sandq session list` shows the sessions that the database knows of. */
#include "commands/session.h"

#include <stdio.h>

#include "common/json_write.h"
#include "common/text_table.h"
#include "db/reports.h"

static void print_sessions_table(const struct db_rows *rows)
{
    static const struct text_table_column columns[SESSION_COLUMNS] = {
        {.title = "TENANT"}, {.title = "NAME"},  {.title = "LANGUAGE"},
        {.title = "STATE"},  {.title = "SINCE"}, {.title = "WORKER"},
    };
    struct text_table *table = text_table_begin(stdout, columns, SESSION_COLUMNS);
    for (size_t row = 0; row < db_row_count(rows); row++)
        for (int column = 0; column < SESSION_COLUMNS; column++)
            text_table_add_span(table, db_cell(rows, row, column));
    text_table_end(table);
}

static void print_sessions_json(const struct db_rows *rows)
{
    static const char *const names[SESSION_COLUMNS] = {"tenant", "name",  "language",
                                                       "state",  "since", "worker"};
    for (size_t row = 0; row < db_row_count(rows); row++) {
        AUTO_BUF struct buf line = {.max = MIB};
        json_open_object(&line, NULL);
        for (int column = 0; column < SESSION_COLUMNS; column++)
            json_put_span(&line, names[column], db_cell(rows, row, column));
        json_close_object(&line);
        print_json_line(buf_span(&line));
    }
}

static int list_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session list [FLAGS]",
        .about =
            "Lists the open and paused sessions, the newest first. It needs the database alone.\n",
        .examples = "  sandq session list\n"
                    "  sandq session list --all --tenant acme --json\n",
        .no_operands = true,
        .operand_advice = "`sandq session ls` lists a session's files",
    };
    const char *tenant = NULL;
    bool all = false;
    bool json = false;
    const struct flag flags[] = {
        {"tenant", 0, "NAME", "only this tenant's", .text = &tenant},
        {"all", 'a', NULL, "those that expired or were lost, too", .on = &all},
        {"json", 0, NULL, "print a line of JSON for each", .on = &json},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    struct error err = {0};
    struct db *db = db_connect(call.config.database.url, &err);
    AUTO_ROWS struct db_rows *rows = db ? session_list_query(db, tenant, all, &err) : NULL;
    db_close(db);
    if (!rows)
        return fail(&err);
    if (json)
        print_sessions_json(rows);
    else
        print_sessions_table(rows);
    if (db_row_count(rows) == MAX_SESSIONS_LISTED)
        print_note("only the newest %d are shown; --tenant narrows the list", MAX_SESSIONS_LISTED);
    return end_output(0);
}

const struct command session_list_command = {
    .name = "list",
    .summary = "list the sessions",
    .run = list_main,
};
