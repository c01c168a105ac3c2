/* The subcommands of `sandq session` that have files of their own. */
#pragma once

#include "commands/command.h"

extern const struct command session_prompt_command, session_put_command, session_get_command,
    session_ls_command, session_list_command;
