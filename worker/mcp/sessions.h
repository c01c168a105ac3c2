/* The sessions behind the tools of `sandq mcp`. They open as they are needed, and look like one.
 *
 * Bash and the file operations use the main language's session. Another language gets a session of
 * its own, or a plain job if it has no kernel. Files that are written or come back from a run are
 * carried to the others, as far as they fit in a job, and so are deletions. Use from one thread at
 * a time. */
#pragma once

#include "client/session_client.h"
#include "mcp/step.h"

struct mcp_sessions_options {
    const struct language *language;
    /* May be NULL. Sessions with a name outlast the process, and the next one goes on with them. */
    const char *name;
    const char *tenant; /* May be NULL. */
    /* Checked objects, with fields for the main session, for the others, and for a plain job. */
    struct span main_settings, side_settings, job_settings;
    struct span toolchain_reports; /* They say which languages to offer. May be absent. */
};

struct mcp_sessions;

/* Borrows all that it is given. */
struct mcp_sessions *mcp_sessions_create(const struct config *config, struct job_sender *sender,
                                         const struct mcp_sessions_options *options);
/* Closes its sessions, unless they have a name, as far as it can within some seconds. */
void mcp_sessions_close(struct mcp_sessions *sessions);

/* As job_sender_send, to the session that the step belongs in. */
MUST_CHECK bool mcp_sessions_send(struct mcp_sessions *sessions, const struct mcp_step *step,
                                  const struct output_listener *listener,
                                  struct received_result *result, struct error *err);

/* Adds what the model has yet to be told, as items of mcp/content.h. */
void mcp_sessions_add_notices(const struct mcp_sessions *sessions, struct buf *content);
/* Call once the model has them. */
void mcp_sessions_forget_notices(struct mcp_sessions *sessions);
