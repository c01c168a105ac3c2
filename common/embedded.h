/* Files that are built into the program: guest/..., ui/..., sql/... and config/... */
#pragma once

#include "common/base.h"

struct embedded_file {
    const char *name;
    struct span content; /* A NUL follows it. */
};

/* In a fixed order, sorted by name within a folder. The last has no name. */
extern const struct embedded_file embedded_files[];

/* The content of a file, or an absent span. `folder` ends in a slash, or is empty. */
struct span embedded_find(const char *folder, const char *name);
