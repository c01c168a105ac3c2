/* The tools for files. Each begins a call whose arguments have the right types. */
#pragma once

#include "mcp/call.h"

void mcp_write_file(struct mcp_call *call);
void mcp_read_file(struct mcp_call *call);
void mcp_edit_file(struct mcp_call *call);
void mcp_list_files(struct mcp_call *call);
