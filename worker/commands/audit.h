/* The subcommands of `sandq audit`. In each, argv[0] is "audit list" or the like. */
#pragma once

#include "commands/audit_selection.h"
#include "db/record.h"

int audit_list_main(int argc, char **argv);
int audit_show_main(int argc, char **argv);
int audit_stats_main(int argc, char **argv);
int audit_export_main(int argc, char **argv);
int audit_prune_main(int argc, char **argv);
int audit_erase_main(int argc, char **argv);

/* Flushes the output, prints the error unless `ok`, and returns the exit code. */
int audit_end(bool ok, struct error *err);

/* Prints everything about a run, for a person. */
void audit_print_details(const struct record *record);
