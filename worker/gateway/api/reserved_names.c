#include "gateway/api/reserved_names.h"

#include <string.h>

enum { HEX_DIGITS = 32 };

bool is_reserved_name(const char *name)
{
    if (!name || !(starts_with(name, "e2b:") || starts_with(name, "mcp:")))
        return false;
    const char *digits = strchr(name, ':') + 1;
    if (strspn(digits, "0123456789abcdef") != HEX_DIGITS)
        return false;
    const char *rest = digits + HEX_DIGITS;
    return !*rest || (*rest == '.' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")]);
}
