/* The folders that init uses for every job, each opened once. A path through the image's root is
 * slow on some engines: with fuse-overlayfs, each step of it is a request to another process. */
#pragma once

#include <dirent.h>

enum folder {
    /* Those that the reset empties. */
    FOLDER_WORK,
    FOLDER_REPORTS,
    FOLDER_HOME,
    FOLDER_TMP,
    FOLDER_SHARED_MEMORY,
    FOLDER_MESSAGE_QUEUES,
    FOLDER_MOUNT, /* Absent, whatever the image has there, until folder_add_mount. */
    SCRATCH_FOLDER_COUNT,

    FOLDER_BUILD = SCRATCH_FOLDER_COUNT,
    FOLDER_DEVICES,
    FOLDER_PROC,
    FOLDER_COUNT,
};

/* Before any other call. */
void folder_find_work(void);
void folder_add_mount(void);
const char *folder_path(enum folder folder);
/* For openat() and the like; do not close it. -1 and errno if the folder cannot be opened. */
int folder_fd(enum folder folder);
/* As opendir(), for a name in an open folder. It follows no link. */
DIR *folder_list(int parent, const char *name);
void folder_list_close(DIR **dir);
#define AUTO_DIR __attribute__((cleanup(folder_list_close)))
/* Skips "." and "..". NULL at the end, and for a `dir` of NULL. */
const char *folder_next_name(DIR *dir);
/* The name, within FOLDER_REPORTS, of a path from layout.h that lies there. */
const char *folder_report_name(const char *path);
