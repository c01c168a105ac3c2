#include "commands/audit.h"

#include <stdio.h>
#include <string.h>

#include "common/nearest.h"

static const struct command subcommands[] = {
    {"list", "the latest runs, a line each", audit_list_main},
    {"show", "everything about a run: its job, its result and its output", audit_show_main},
    {"stats", "counts and times, by status or by something else", audit_stats_main},
    {"export", "whole runs as JSON lines", audit_export_main},
    {"prune", "delete old runs", audit_prune_main},
    {"erase", "remove a user's or a run's content, and keep the fact that it ran",
     audit_erase_main},
};

static void print_help(FILE *out)
{
    fputs("Usage: sandq audit COMMAND [FLAGS]\n\n"
          "Reads the record of what ran. It needs the database alone.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < ARRAY_LEN(subcommands); i++)
        fprintf(out, "  %-7s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\nEach chooses runs with --run, --id, --session, --user, --agent, --tenant, --status,\n"
          "--language, --since and --until.\n\n"
          "Examples:\n"
          "  sandq audit list --since 2h --status timeout\n"
          "  sandq audit show report-17\n"
          "  sandq audit erase --help\n",
          out);
}

bool audit_begin(struct selection *selection, int argc, char **argv,
                 const struct command_help *help, const struct flag *flags)
{
    struct invocation *call = &selection->call;
    if (!selection_begin(selection, argc, argv, help, flags))
        return false;
    if (call->operands.count)
        call->exit_code = fail_usage(argv[0], "unexpected \"%s\"; to name a job, use --id",
                                     call->operands.items[0]);
    return !call->operands.count;
}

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
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return 0;
    }
    struct nearest nearest = {.given = argv[1]};
    for (size_t i = 0; i < ARRAY_LEN(subcommands); i++) {
        if (strcmp(argv[1], subcommands[i].name) == 0) {
            static char name[32];
            text_format(name, sizeof name, "audit %s", subcommands[i].name);
            argv[1] = name;
            return subcommands[i].run(argc - 1, argv + 1);
        }
        nearest_offer(&nearest, subcommands[i].name);
    }
    if (argv[1][0] == '-')
        return fail_usage(argv[0], "name a command first, such as `sandq audit list`");
    return fail_usage(argv[0], "unknown command \"%s\"; did you mean \"%s\"?", argv[1],
                      nearest.name);
}

const struct command audit_command = {"audit", "list, show, export or erase what ran", run};
