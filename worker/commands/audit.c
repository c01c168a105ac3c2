#include "commands/audit.h"

#include <stdio.h>
#include <string.h>

#include "commands/command_group.h"

static const struct command subcommands[] = {
    {"list", "the latest runs, a line each", audit_list_main},
    {"show", "everything about a run: its job, its result and its output", audit_show_main},
    {"stats", "counts and times, by status or by something else", audit_stats_main},
    {"export", "whole runs as JSON lines", audit_export_main},
    {"prune", "delete old runs", audit_prune_main},
    {"erase", "remove a user's or a run's content, and keep the fact that it ran",
     audit_erase_main},
};

int audit_end(bool ok, struct error *err)
{
    if (ok && finish_output(err))
        return 0;
    if (err->code == ERR_CONFLICT) /* A reader such as `head` has had enough. */
        return 0;
    int exit_code = fail(err);
    return err->code == ERR_INVALID ? EXIT_USAGE : exit_code;
}

static int run(int argc, char **argv)
{
    static const struct command_group group = {
        subcommands,
        ARRAY_LEN(subcommands),
        "Usage: sandq audit COMMAND [FLAGS]\n\n"
        "Reads the record of what ran. It needs the database alone.\n",
        "Each chooses runs with --run, --id, --session, --user, --agent, --tenant, --status,\n"
        "--language, --since and --until.\n\n"
        "Examples:\n"
        "  sandq audit list --since 2h --status timeout\n"
        "  sandq audit show report-17\n"
        "  sandq audit erase --help\n",
    };
    return command_group_run(&group, argc, argv);
}

const struct command audit_command = {"audit", "list, show, export or erase what ran", run};
