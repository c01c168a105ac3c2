#include "job/status.h"

#include <string.h>

static const char *const names[STATUS_COUNT] = {
    [STATUS_OK] = "ok",
    [STATUS_ERROR] = "error",
    [STATUS_COMPILE_ERROR] = "compile_error",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_MEMORY_LIMIT] = "memory_limit",
    [STATUS_CANCELLED] = "cancelled",
    [STATUS_EXPIRED] = "expired",
    [STATUS_REJECTED] = "rejected",
    [STATUS_INVALID] = "invalid",
    [STATUS_DEPENDENCY_ERROR] = "dependency_error",
    [STATUS_SYSTEM_ERROR] = "system_error",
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

bool status_is_final(enum status status)
{
    return status <= STATUS_CANCELLED;
}
