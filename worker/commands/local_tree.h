/* Makes files, folders and links in a folder of this machine, from names that are not to be
 * trusted. It follows no link below that folder, and refuses "..", so nothing lands outside.
 * Each replaces a file or a link of that name. On failure errno says why. */
#pragma once

#include "common/buf.h"

/* A file that has its name only once it is whole. Start with {.folder = -1, .fd = -1}. */
struct local_file {
    int folder;
    int fd; /* Write here. */
    char partial[64];
    const char *name;
};

/* Borrows the path. */
MUST_CHECK bool local_file_begin(struct local_file *file, int top, const char *path);
MUST_CHECK bool local_file_commit(struct local_file *file, unsigned mode);
/* Leaves nothing of one that was not committed. */
void local_file_end(struct local_file *file);
#define AUTO_LOCAL_FILE __attribute__((cleanup(local_file_end)))

/* Or gives the one that is there its mode. */
MUST_CHECK bool local_tree_make_folder(int top, const char *path, unsigned mode);
MUST_CHECK bool local_tree_make_link(int top, const char *path, const char *target);
