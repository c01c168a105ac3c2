/* The commands under `sandq session`. */
#pragma once

#include "client/session_client.h"
#include "commands/job_flags.h"

/* Start with {0}, and put SENDER_FLAGS(sender) among the flags. */
struct session_invocation {
    struct invocation call; /* Its operands are those after the session's name. */
    struct job_sender_options sending;
    struct session_client client;
};
void session_invocation_free(struct session_invocation *session);
#define AUTO_SESSION_INVOCATION __attribute__((cleanup(session_invocation_free)))

struct session_syntax {
    const struct command_help *help;
    const struct flag *flags;
    size_t least, most; /* Operands after the name. */
};

/* As invocation_begin, and then makes `remote`, whose jobs `cancel_fd` (or -1) cancels. */
MUST_CHECK bool session_invocation_begin(struct session_invocation *session, int argc, char **argv,
                                         const struct session_syntax *syntax, int cancel_fd);

int session_put_main(int argc, char **argv);
int session_get_main(int argc, char **argv);
int session_ls_main(int argc, char **argv);
int session_prompt_main(int argc, char **argv);
