#include "commands/session.h"

#include <stdio.h>

#include "commands/command_group.h"
#include "commands/run_build_job.h"
#include "commands/run_output.h"
#include "common/json_write.h"
#include "common/text_table.h"
#include "db/reports.h"

void session_invocation_free(struct session_invocation *session)
{
    job_sender_release(&session->client.sender);
    invocation_free(&session->call);
}

bool session_invocation_begin(struct session_invocation *session, int argc, char **argv,
                              const struct session_syntax *syntax, int cancel_fd)
{
    struct invocation *call = &session->call;
    if (!invocation_begin(call, argc, argv, syntax->help, syntax->flags))
        return false;
    struct strings given = call->operands;
    if (given.count <= syntax->least)
        call->exit_code =
            fail_usage(argv[0], "name the session%s", syntax->least ? " and a file" : "");
    else if (given.count > syntax->most + 1)
        call->exit_code = fail_usage(argv[0], "unexpected \"%s\"", given.items[syntax->most + 1]);
    if (call->exit_code)
        return false;
    session->sending.cancel_fd = cancel_fd;
    session->client = (struct session_client){job_sender_create(&call->config, &session->sending),
                                              given.items[0]};
    call->operands = (struct strings){given.items + 1, given.count - 1};
    return true;
}

static int open_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session open NAME [FLAGS]",
        "Opens a session. Opening it again with the same flags does no harm.\n",
        .examples = "  sandq session open work\n"
                    "  sandq session open web -l typescript -d zod --idle-timeout-s 600\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const char *language = "python";
    struct job_flags settings = {0};
    const struct flag flags[] = {
        {"language", 'l', "NAME", "default: python", .text = &language},
        SANDBOX_FLAGS(settings),
        IDLE_FLAG(settings),
        SENDER_FLAGS(session.sending),
        {0},
    };
    if (!session_invocation_begin(&session, argc, argv,
                                  &(struct session_syntax){&help, flags, 0, 0}, -1))
        return session.call.exit_code;
    struct error err = {0};
    AUTO_BUF struct buf fields = {0};
    if (!job_flags_encode(&settings, &fields, &err))
        return fail_usage(argv[0], "%s", err.message);
    return session_client_open(&session.client, language, buf_span(&fields), &err) ? 0 : fail(&err);
}

static int run_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session run NAME FILE [FLAGS]\n       sandq session run NAME -c CODE [FLAGS]",
        "Runs a turn, and prints its output and then its last expression's value. Standard input,\n"
        "Ctrl-C and the exit code are as for `sandq run`.\n",
        .examples = "  sandq session run work -c 'total = 6 * 7'\n"
                    "  sandq session run work plot.py --save figures\n"
                    "  sandq session run work -l bash -c 'ls -l'\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    AUTO_FD int interrupts = interrupts_open();
    struct run_args options = {0};
    struct output_options output_options = {.interrupts = interrupts};
    const struct flag flags[] = {
        {"language", 'l', "NAME", "the session's own, or bash", .text = &options.language},
        PROGRAM_FLAGS(options),
        OUTPUT_FLAGS(output_options),
        TURN_FLAGS(options.flags),
        SENDER_FLAGS(session.sending),
        {0},
    };
    if (!session_invocation_begin(&session, argc, argv,
                                  &(struct session_syntax){&help, flags, 0, 1}, interrupts))
        return session.call.exit_code;
    options.operands = session.call.operands;
    struct error err = {0};
    AUTO_BUF struct buf job = session_client_begin(&session.client, NULL, options.id);
    AUTO_BUF struct buf result = {0};
    if (!run_job_build(&options, &session.call.config, true, &job, &err))
        return fail_usage(argv[0], "%s", err.message);
    return run_and_show(session.client.sender, &job, &output_options, &result);
}

static int close_main(int argc, char **argv)
{
    static const struct command_help help = {
        "session close NAME [FLAGS]",
        "Ends a session, with its processes and files.\n",
        .examples = "  sandq session close work\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    if (!session_invocation_begin(&session, argc, argv,
                                  &(struct session_syntax){&help, flags, 0, 0}, -1))
        return session.call.exit_code;
    struct error err = {0};
    return session_client_close(&session.client, &err) ? 0 : fail(&err);
}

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
        "session list [FLAGS]",
        "Lists the open sessions, the newest first. It needs the database alone.\n",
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
    (json ? print_sessions_json : print_sessions_table)(rows);
    if (db_row_count(rows) == MAX_SESSIONS_LISTED)
        print_note("only the newest %d are shown; --tenant narrows the list", MAX_SESSIONS_LISTED);
    return end_output(0);
}

static const struct command subcommands[] = {
    {"open", "start a session", open_main},
    {"run", "run code in it", run_main},
    {"prompt", "type code into it, or into a new one", session_prompt_main},
    {"put", "copy a file into it", session_put_main},
    {"get", "copy a file out of it", session_get_main},
    {"ls", "list its files", session_ls_main},
    {"close", "end it", close_main},
    {"list", "list the sessions", list_main},
};

static int run(int argc, char **argv)
{
    static const struct command_group group = {
        subcommands,
        ARRAY_LEN(subcommands),
        "Usage: sandq session COMMAND [NAME] [FLAGS]\n\n"
        "Works in a sandbox that keeps its variables and files between turns.\n",
        "Examples:\n"
        "  sandq session open work && sandq session put work sales.csv\n"
        "  sandq session run work -c 'import pandas; pandas.read_csv(\"sales.csv\").describe()'\n"
        "  sandq session prompt --local\n",
    };
    return command_group_run(&group, argc, argv);
}

const struct command session_command = {"session", "work in a sandbox that remembers", run};
