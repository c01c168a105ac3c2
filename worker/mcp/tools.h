/* The tools that `sandq mcp` offers. Both functions add a whole response. */
#pragma once

#include "mcp/message.h"
#include "mcp/sessions.h"

struct mcp_tools {
    const struct config *config;
    const struct mcp_sessions_options *options;
    struct mcp_sessions *sessions;
};

/* Does not touch the sessions, so any thread may call it. */
void mcp_list_tools(const struct mcp_tools *tools, const struct mcp_message *request,
                    struct buf *out);
/* Blocks while the tool works. Returns whether the response has the sessions' notices. */
bool mcp_call_tool(const struct mcp_tools *tools, const struct mcp_message *request,
                   struct buf *out);
