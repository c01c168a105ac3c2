/* Visits all that lies in an archive's roots, in the order of its names, a little at a time. */
#pragma once

#include "guest/init/archive_paths.h"

enum walk_event {
    WALK_ENTRY,      /* If it is a folder, its own entries come next. */
    WALK_FOLDER_END, /* With the status that the folder had as an entry. */
    WALK_LEFT_OUT,   /* It cannot be reached, or its path is too long. */
    WALK_WORKING,    /* Part of a folder has been listed. */
    WALK_TOO_LARGE,
    WALK_END,
};

/* Start with {0}. The first three members describe the latest event. */
struct archive_walk {
    enum archive_root root;
    char path[PATH_MAX];
    struct stat status;

    struct walk_level *level;
    size_t name_bytes;
    bool has_begun;
};

enum walk_event archive_walk_next(struct archive_walk *walk);
void archive_walk_free(struct archive_walk *walk);
