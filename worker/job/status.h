/* The statuses that a result can have. docs/results.md describes each. */
#pragma once

#include "common/base.h"

enum status {
    STATUS_OK,
    STATUS_ERROR,
    STATUS_COMPILE_ERROR,
    STATUS_TIMEOUT,
    STATUS_MEMORY_LIMIT,
    STATUS_CANCELLED,
    STATUS_EXPIRED,
    STATUS_REJECTED,
    STATUS_INVALID,
    STATUS_DEPENDENCY_ERROR,
    STATUS_SYSTEM_ERROR,
    STATUS_COUNT,
};

const char *status_name(enum status status);
MUST_CHECK bool status_parse(const char *name, enum status *status);

/* Whether a job that is sent again gets this result back. If not, it is run again. */
bool status_is_final(enum status status);
