#include "guest/init/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "guest/layout.h"

static const char *paths[FOLDER_COUNT] = {
    [FOLDER_WORK] = WORK_FOLDER,
    [FOLDER_REPORTS] = REPORT_FOLDER,
    [FOLDER_HOME] = HOME_FOLDER,
    [FOLDER_TMP] = "/tmp",
    [FOLDER_SHARED_MEMORY] = "/dev/shm",
    [FOLDER_MESSAGE_QUEUES] = "/dev/mqueue",
    [FOLDER_BUILD] = BUILD_FOLDER,
    [FOLDER_DEVICES] = "/dev",
    [FOLDER_PROC] = "/proc",
};

void folder_find_work(void)
{
    paths[FOLDER_WORK] = getenv(WORK_FOLDER_VARIABLE) ?: WORK_FOLDER;
}

void folder_add_mount(void)
{
    paths[FOLDER_MOUNT] = MOUNT_FOLDER;
}

const char *folder_path(enum folder folder)
{
    return paths[folder];
}

/* Each is a mount, which nothing in the container can move or replace. */
int folder_fd(enum folder folder)
{
    static int fds[FOLDER_COUNT];
    if (!paths[folder]) {
        errno = ENOENT;
        return -1;
    }
    if (fds[folder] <= 0)
        fds[folder] = open(paths[folder], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fds[folder];
}

DIR *folder_list(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? NULL : fdopendir(fd);
}

void folder_list_close(DIR **dir)
{
    if (*dir)
        closedir(*dir);
    *dir = NULL;
}

const char *folder_next_name(DIR *dir)
{
    if (!dir)
        return NULL;
    for (const struct dirent *entry = readdir(dir); entry; entry = readdir(dir))
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

const char *folder_report_name(const char *path)
{
    return path + strlen(REPORT_FOLDER "/");
}
