/* The names of the sessions and snapshots that stand for other protocols' sandboxes. The audit
 * shows them, so no route may take one from a client. */
#pragma once

#include "common/base.h"

/* "e2b:" or "mcp:" and 32 hex digits, perhaps with a dot and a number. Accepts NULL. */
bool is_reserved_name(const char *name);
