/* The tools that `sandq mcp` and the gateway offer. Nothing here does I/O. */
#pragma once

#include "mcp/call.h"

/* Adds the whole response to any request but a call of a tool, and nothing for other messages. */
void mcp_tools_respond(const struct mcp_offer *offer, const struct mcp_message *message,
                       struct buf *out);
/* Borrows the offer and the request. Returns false, and adds the whole response to `out`, if the
 * request is no call of a known tool. */
MUST_CHECK bool mcp_tools_begin_call(struct mcp_call *call, const struct mcp_offer *offer,
                                     const struct mcp_message *request, struct buf *out);
