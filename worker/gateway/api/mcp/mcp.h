/* The Model Context Protocol's Streamable HTTP, at /mcp. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol mcp_protocol;
