/* Writes a file in such a way that an earlier one of that name stays until the new one is whole. */
#pragma once

#include <limits.h>

#include "common/base.h"

/* Start with {.fd = -1}. On failure errno says why. */
struct replacement {
    int fd; /* Write here. */
    bool has_name;
    char partial[PATH_MAX];
    const char *target;
};

/* Borrows `target`, which must be a writable file or nothing: a link is never followed. */
MUST_CHECK bool replacement_begin(struct replacement *file, const char *target);
MUST_CHECK bool replacement_commit(struct replacement *file);
/* Leaves nothing of one that was not committed. */
void replacement_end(struct replacement *file);
#define AUTO_REPLACEMENT __attribute__((cleanup(replacement_end)))
