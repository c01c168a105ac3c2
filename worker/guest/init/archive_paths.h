/* Reaches the files that an archive holds, even those that the session has locked itself out of.
 * init cannot override a mode, so it lifts it for the moment. Call these as the job's user. On
 * failure errno says why. */
#pragma once

#include <sys/stat.h>

#include "guest/archive.h"
#include "guest/init/folders.h"

enum folder archive_root_folder(enum archive_root root);

/* None follows a link at the end of the path, or leaves the root's file system (EXDEV). */
MUST_CHECK bool archive_stat(enum archive_root root, const char *path, struct stat *status);
/* To read a file or a folder, with no change to its time of access. "" is the root. */
int archive_open(enum archive_root root, const char *path, struct stat *status);
MUST_CHECK bool archive_read_link(enum archive_root root, const char *path, char target[PATH_MAX]);
MUST_CHECK bool archive_link(enum archive_root root, const char *existing, const char *path);

/* Whether a mode has been lifted since the last call. That counts as a change to the file. */
bool archive_has_lifted_modes(void);
