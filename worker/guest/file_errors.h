/* Why a session's file step failed. init reports an errno as the step's exit code. */
#pragma once

#include <errno.h>

/* These take the numbers of errors that a step cannot meet in their usual sense. */
enum {
    FILE_IS_OUTSIDE = EXDEV,
    FILE_IS_NOT_REGULAR = ENXIO,
    FILE_IS_NOT_INSPECTED = ENOEXEC,
    FILE_IS_TOO_DEEP = E2BIG,
    FILE_HAS_TOO_MANY_NAMES = EOVERFLOW,
    FILE_HAS_CHANGED = ESTALE, /* The worker finds this one. */
};

/* For a result's `error.reason`. */
const char *file_error_reason(int error);
/* For a person. */
const char *file_error_explain(int error);
