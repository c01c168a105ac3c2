/* The subcommands of `sandq audit`. In each, argv[0] is "audit list" or the like. */
#pragma once

#include "commands/audit_selection.h"

extern const struct command audit_list_command, audit_show_command, audit_stats_command,
    audit_export_command, audit_prune_command, audit_erase_command;
