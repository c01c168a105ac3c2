/* A Model Context Protocol server on standard input and output. */
#pragma once

#include "mcp/sessions.h"

/* Serves until the input has ended and every call has its answer; or, cancelling what runs, until
 * the output is closed or `stop_fd` becomes readable. Then calls mcp_sessions_close. */
void mcp_serve(const struct config *config, struct job_sender_options sending,
               const struct mcp_sessions_options *options, int stop_fd);
