#include "guest/init/reset.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "guest/frame.h"
#include "guest/init/folders.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

static bool remove_entry(int folder, const char *name)
{
    return unlinkat(folder, name, 0) == 0 || unlinkat(folder, name, AT_REMOVEDIR) == 0;
}

static bool move_to_root(int root, int folder, const char *name)
{
    static unsigned long serial;
    char new_name[32];
    struct stat taken;
    do
        text_format(new_name, sizeof new_name, "%lx", serial++);
    while (fstatat(root, new_name, &taken, AT_SYMLINK_NOFOLLOW) == 0);
    return fchmodat(folder, name, 0700, 0) == 0 && renameat(folder, name, root, new_name) == 0;
}

/* Full subfolders move up to the root rather than being entered, so depth costs no stack and no
 * descriptors. Returns whether anything changed. */
static bool flatten_folder(int root, const char *name)
{
    if (errno != ENOTEMPTY || fchmodat(root, name, 0700, 0) != 0)
        return false; /* Another user's. */
    AUTO_DIR DIR *dir = folder_list(root, name);
    bool changed = false;
    for (const char *child = folder_next_name(dir); child; child = folder_next_name(dir))
        if (remove_entry(dirfd(dir), child) || move_to_root(root, dirfd(dir), child))
            changed = true;
    return remove_entry(root, name) || changed;
}

/* Removes what the current user can. Returns whether the folder is empty now. */
static bool remove_contents(int folder)
{
    AUTO_DIR DIR *dir = folder_list(folder, ".");
    if (!dir)
        return false;
    for (;;) {
        bool found = false;
        bool changed = false;
        for (const char *name = folder_next_name(dir); name; name = folder_next_name(dir)) {
            found = true;
            if (remove_entry(dirfd(dir), name) || flatten_folder(dirfd(dir), name))
                changed = true;
        }
        if (!changed)
            return !found;
        rewinddir(dir);
    }
}

/* A file with no name, held by a descriptor in transit, shows only in the count of inodes. That
 * is 0 where the file system keeps no count. */
static uint64_t count_inodes(int folder)
{
    struct statfs usage;
    return fstatfs(folder, &usage) == 0 ? usage.f_files - usage.f_ffree : UINT64_MAX;
}

static bool empty_folder(enum folder which, struct error *err)
{
    int folder = folder_fd(which);
    if (folder < 0 && errno == ENOENT)
        return true;
    bool is_empty = count_inodes(folder) == 1; /* Its own. */
    if (!is_empty && (!remove_contents(folder) || count_inodes(folder) > 1))
        return error_set(err, ERR_SYSTEM, "cannot empty %s", folder_path(which));
    futimens(folder, NULL); /* For the reason that touch_devices gives. */
    return true;
}

/* A kernel without SysV IPC fails these calls, and has none. */
static bool has_ipc_objects(void)
{
    struct shm_info memory = {0};
    struct msginfo queues = {0};
    struct seminfo semaphores = {0};
    shmctl(0, SHM_INFO, (void *)&memory);
    msgctl(0, MSG_INFO, (void *)&queues);
    semctl(0, 0, SEM_INFO, &semaphores);
    return memory.used_ids || queues.msgpool || semaphores.semusz;
}

static int remove_shared_memory(int id)
{
    return shmctl(id, IPC_RMID, NULL);
}

static int remove_message_queue(int id)
{
    return msgctl(id, IPC_RMID, NULL);
}

static int remove_semaphores(int id)
{
    return semctl(id, 0, IPC_RMID);
}

static void remove_listed(const char *listing, int (*remove_object)(int id))
{
    FILE *lines = fopen(listing, "re");
    if (!lines)
        return;
    char line[512];
    while (fgets(line, sizeof line, lines)) {
        char *after_key = NULL;
        if (strtol(line, &after_key, 10) || after_key != line)
            remove_object((int)strtol(after_key, NULL, 10));
    }
    fclose(lines);
}

static bool remove_ipc_objects(uid_t user)
{
    if (!has_ipc_objects())
        return true;
    switch_user_temporarily(user);
    remove_listed("/proc/sysvipc/shm", remove_shared_memory);
    remove_listed("/proc/sysvipc/msg", remove_message_queue);
    remove_listed("/proc/sysvipc/sem", remove_semaphores);
    switch_user_temporarily(0);
    return !has_ipc_objects();
}

/* Whoever may write to a file may set its times to the present, to the nanosecond. Doing the same
 * overwrites the moment that a job chose. A device may be missing, or read-only. */
static void touch_devices(void)
{
    static const char *const devices[] = {
        "null", "zero", "full", "random", "urandom", "tty", "pts/ptmx",
    };
    for (size_t i = 0; i < ARRAY_LEN(devices); i++)
        utimensat(folder_fd(FOLDER_DEVICES), devices[i], NULL, 0);
}

bool reset_after_job(struct error *err)
{
    bool ok = true;
    switch_user_for_files(JOB_USER);
    for (enum folder each = 0; ok && each < SCRATCH_FOLDER_COUNT; each++)
        ok = empty_folder(each, err);
    switch_user_for_files(0);
    touch_devices();
    if (ok && !remove_ipc_objects(JOB_USER))
        return error_set(err, ERR_SYSTEM, "cannot remove SysV IPC objects");
    return ok;
}

/* Only init makes folders that are root's, so the bound on a path bounds this recursion. */
static void remove_tests_in(DIR *dir, dev_t device)
{
    for (const char *name = folder_next_name(dir); name; name = folder_next_name(dir)) {
        struct stat status;
        if (fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) != 0 || status.st_uid != 0 ||
            status.st_dev != device)
            continue;
        AUTO_DIR DIR *inner = S_ISDIR(status.st_mode) ? folder_list(dirfd(dir), name) : NULL;
        if (inner) {
            remove_tests_in(inner, device);
            switch_user_for_files(JOB_USER);
            remove_contents(dirfd(inner));
            switch_user_for_files(0);
        }
        remove_entry(dirfd(dir), name);
    }
}

void reset_tests(void)
{
    struct stat status;
    AUTO_DIR DIR *dir = folder_list(folder_fd(FOLDER_WORK), ".");
    if (dir && fstat(dirfd(dir), &status) == 0)
        remove_tests_in(dir, status.st_dev);
}

/* One pass, since a background process could go on adding files. */
void reset_reports(void)
{
    switch_user_for_files(JOB_USER);
    AUTO_DIR DIR *dir = folder_list(folder_fd(FOLDER_REPORTS), ".");
    const char *name = folder_next_name(dir);
    for (int count = 0; name && count < MAX_OUTPUT_FILES; count++, name = folder_next_name(dir))
        remove_entry(dirfd(dir), name);
    switch_user_for_files(0);
}

void reset_after_compiler(void)
{
    /* Whatever resists is found by the reset after the job. */
    switch_user_for_files(BUILD_USER);
    for (enum folder each = 0; each < SCRATCH_FOLDER_COUNT; each++)
        remove_contents(folder_fd(each));
    switch_user_for_files(0);
    remove_ipc_objects(BUILD_USER);
}

bool reset_build(struct error *err)
{
    switch_user_for_files(BUILD_USER);
    bool ok = empty_folder(FOLDER_BUILD, err);
    switch_user_for_files(0);
    return ok;
}
