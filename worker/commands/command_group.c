#include "commands/command_group.h"

#include <stdio.h>
#include <string.h>

static void print_help(const struct command_group *group, FILE *out)
{
    size_t width = 0;
    for (size_t i = 0; i < group->count; i++)
        width = MAX(width, strlen(group->members[i]->name));
    fprintf(out, "%s\nCommands:\n", group->before);
    for (size_t i = 0; i < group->count; i++)
        fprintf(out, "  %-*s  %s\n", (int)width, group->members[i]->name,
                group->members[i]->summary);
    fprintf(out, "\n%s", group->after);
}

int command_group_run(const struct command_group *group, int argc, char **argv)
{
    bool wants_help = argc > 1 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    if (argc < 2 || wants_help) {
        print_help(group, wants_help ? stdout : stderr);
        return wants_help ? 0 : EXIT_USAGE;
    }
    struct suggestion suggestion = {.given = argv[1]};
    const struct command *member = command_find(group->members, group->count, &suggestion);
    if (member) {
        static char name[32];
        text_format(name, sizeof name, "%s %s", argv[0], member->name);
        argv[1] = name;
        return member->run(argc - 1, argv + 1);
    }
    if (argv[1][0] == '-')
        return fail_usage(argv[0], "name a command first, such as `sandq %s %s`", argv[0],
                          group->members[0]->name);
    /* A word that shares next to nothing with a command, as fork with rm, is not a slip. */
    if (suggestion.distance > howmany(strlen(argv[1]), 2))
        return fail_usage(argv[0], "unknown command \"%s\"", argv[1]);
    return fail_usage(argv[0], "unknown command \"%s\"; did you mean \"%s\"?", argv[1],
                      suggestion.name);
}
