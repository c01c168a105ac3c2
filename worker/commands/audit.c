/* `sandq audit` hands over to its subcommands, which are in the audit_*.c files. */
#include "commands/audit.h"

#include "commands/command_group.h"

static const struct command *const subcommands[] = {
    &audit_list_command,   &audit_show_command,  &audit_stats_command,
    &audit_export_command, &audit_prune_command, &audit_erase_command,
};

static int run(int argc, char **argv)
{
    static const struct command_group group = {
        .members = subcommands,
        .count = ARRAY_LEN(subcommands),
        .before = "Usage: sandq audit COMMAND [FLAGS]\n\n"
                  "Reads the record of what ran. It needs the database alone.\n",
        .after =
            "Each chooses runs with --run, --id, --session, --user, --agent, --tenant, --status,\n"
            "--language, --since and --until.\n\n"
            "Examples:\n"
            "  sandq audit list --since 2h --status timeout\n"
            "  sandq audit show report-17\n"
            "  sandq audit erase --help\n",
    };
    return command_group_run(&group, argc, argv);
}

const struct command audit_command = {
    .name = "audit",
    .summary = "list, show, export or erase what ran",
    .run = run,
};
