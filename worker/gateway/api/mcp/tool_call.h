/* Takes a call of a tool through its steps, in the sandbox of its session or its handle. */
#pragma once

#include "gateway/api/mcp/exchange.h"

/* Unless the exchange is stateless, it must have its session's secret. */
void mcp_serve_call(struct mcp_exchange *exchange);
/* Ends a call that is under way with text for the model. */
void mcp_fail_call(struct mcp_exchange *exchange, const char *text);
