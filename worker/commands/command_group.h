/* Runs a command that has subcommands of its own, as `sandq audit` and `sandq session` do. */
#pragma once

#include "commands/command.h"

struct command_group {
    const struct command *const *members;
    size_t count;
    const char *before, *after; /* The help's whole lines around the list of members. */
};

/* Runs the member that argv[1] names, with "GROUP MEMBER" as its argv[0]. */
int command_group_run(const struct command_group *group, int argc, char **argv);
