/* Writes a file in such a way that an earlier one of that name stays until the new one is whole. */
#pragma once

#include <limits.h>

#include "common/base.h"

/* Start with {.fd = -1}. On failure errno says why. */
struct atomic_file {
    int fd; /* Write here. */
    bool has_name;
    char partial[PATH_MAX];
    const char *target;
};

/* Borrows `target`, which must be a writable file or nothing: a link is never followed. */
MUST_CHECK bool atomic_file_begin(struct atomic_file *file, const char *target);
MUST_CHECK bool atomic_file_commit(struct atomic_file *file);
/* Leaves nothing of one that was not committed. */
void atomic_file_end(struct atomic_file *file);
#define AUTO_ATOMIC_FILE __attribute__((cleanup(atomic_file_end)))
