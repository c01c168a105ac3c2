/* Where sandq keeps files for the user who runs it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The path of `name` in that folder. Returns false if the user has no such folder. */
bool cache_folder_find(const char *name, char path[PATH_MAX]);
/* Makes a folder and its parents, for their owner alone. A failure shows when it is opened. */
void make_folders(char *path);
