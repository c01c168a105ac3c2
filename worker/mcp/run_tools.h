/* The tools that run code and processes. Each begins a call whose arguments have the right types.
 */
#pragma once

#include "mcp/call.h"

void mcp_run_code(struct mcp_call *call);
void mcp_start_process(struct mcp_call *call);
void mcp_read_process(struct mcp_call *call);
