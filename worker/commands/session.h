/* The subcommands of `sandq session` that have files of their own. */
#pragma once

#include "commands/command.h"

extern const struct command session_prompt_command, session_put_command, session_get_command,
    session_ls_command, session_list_command;
extern const struct command session_stat_command, session_rm_command, session_mv_command,
    session_mkdir_command;
extern const struct command session_snapshot_command, session_snapshots_command,
    session_delete_snapshot_command;

/* The path in the session that `source` gets, if a user says `given`, which may be NULL. */
const char *session_path_for_copy(const char *source, const char *given, struct arena *arena);
extern const struct command session_start_command, session_read_command, session_write_command,
    session_resize_command, session_kill_command, session_ps_command;
extern const struct command session_interpreter_command, session_interpreters_command;
