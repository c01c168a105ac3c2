#include "gateway/api/reserved_names.h"

#include <string.h>

#include "db/e2b_sandboxes.h"
#include "db/mcp_sessions.h"

enum { HEX_DIGITS = 32 };

bool is_reserved_name(const char *name)
{
    if (!name || !(starts_with(name, E2B_NAME_PREFIX) || starts_with(name, MCP_NAME_PREFIX)))
        return false;
    const char *digits = strchr(name, ':') + 1;
    if (strspn(digits, "0123456789abcdef") != HEX_DIGITS)
        return false;
    const char *rest = digits + HEX_DIGITS;
    return !*rest || (*rest == '.' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")]);
}
