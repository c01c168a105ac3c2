/* Parses the flags and operands of a subcommand that acts on one named session, and makes its
 * client. */
#pragma once

#include "client/session_client.h"
#include "commands/job_flags.h"

/* Start with {0}, and put SENDER_FLAGS(sending) among the flags. */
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
    size_t min_operands, max_operands; /* After the name. */
};

/* As invocation_begin, and then makes `client`, whose jobs `cancel_fd` (or -1) cancels. */
MUST_CHECK bool session_invocation_begin(struct session_invocation *session, int argc, char **argv,
                                         const struct session_syntax *syntax, int cancel_fd);
/* Sends a step whose result has nothing to print, and returns the exit code. */
int session_invocation_send(const struct session_invocation *session, struct buf *job);

/* A command that sends a step with no fields, and prints an array of its result. */
struct listing_command {
    const struct command_help *help;
    const char *op, *field;
    void (*print)(struct span entries); /* Unless --json is given. */
};
/* Is all of such a command, and returns its exit code. */
int session_invocation_list(int argc, char **argv, const struct listing_command *listing);
