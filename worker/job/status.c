#include "job/status.h"

#include <string.h>

static const char *const names[STATUS_COUNT] = {
    "ok",      "error",    "compile_error", "timeout",          "memory_limit", "cancelled",
    "expired", "rejected", "invalid",       "dependency_error", "system_error",
};

const char *status_name(enum status status)
{
    return names[status];
}

bool status_parse(const char *name, enum status *status)
{
    for (enum status known = STATUS_OK; name && known < STATUS_COUNT; known++) {
        if (strcmp(names[known], name) == 0) {
            *status = known;
            return true;
        }
    }
    return false;
}

bool status_binds_id(enum status status)
{
    return status <= STATUS_CANCELLED;
}
