/* Opens files while the job's processes may be changing them. A path is resolved to a handle that
 * cannot read, the handle is checked, and only then is that same file opened. So a link that leads
 * outside is refused, whenever it was made. On failure errno says why, as file_errors.h has it.
 * Call these as the job's user. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#include "guest/frame.h"

/* A regular file in `top`, which is one of the folders that a job may write in. */
int safe_open_in(const char *top, const char *path, int flags, struct stat *status);

/* For a session, as root. The rest reach the folders that it may write in, and the FIELD_KEPT
 * volumes. */
void safe_open_prepare(struct span setup_fields);

/* An O_PATH handle of any kind of file. `flags` may have O_NOFOLLOW and O_DIRECTORY. */
int safe_open_handle(int folder, const char *path, int flags, struct stat *status);
/* A regular file. */
int safe_open(const char *path, int flags, struct stat *status);
MUST_CHECK bool safe_open_chmod(int handle, mode_t mode);

/* A name in a folder that has been checked. Start with {.folder = -1}. */
struct checked_path {
    int folder;
    char name[NAME_MAX + 1];
    bool is_in_memory;
    /* As the inventory has it, with no links. Empty if it is not in WORK_FOLDER. */
    char in_work[MAX_FILE_PATH + 1];
};
void checked_path_close(struct checked_path *path);
#define AUTO_CHECKED_PATH __attribute__((cleanup(checked_path_close)))

enum { OPEN_MAKES_FOLDERS = 1, OPEN_ONLY_IN_WORK = 2 };
/* A handle of a folder. */
int safe_open_folder(const char *path, unsigned how);
MUST_CHECK bool safe_open_parent(const char *path, unsigned how, struct checked_path *parent);
/* A regular file, for writing. If its name is a link, `in_work` becomes that of the file. */
int safe_open_create(struct checked_path *path, unsigned how);
