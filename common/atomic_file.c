#include "common/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/crypto.h"

#define DESCRIPTORS "/proc/self/fd/"

static bool fail_with(int error)
{
    errno = error;
    return false;
}

/* A file with no name leaves nothing behind a kill, but not every file system has them. */
static bool create(struct atomic_file *file, const char *folder, mode_t mode)
{
    if (access(DESCRIPTORS, F_OK) == 0)
        file->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (file->fd < 0) {
        file->fd = open(file->partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        file->has_name = file->fd >= 0;
    }
    return file->fd >= 0;
}

bool atomic_file_begin(struct atomic_file *file, const char *target)
{
    struct stat old;
    bool exists = lstat(target, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fail_with(S_ISDIR(old.st_mode) ? EISDIR : EEXIST);
    /* A rename would replace even a read-only file. */
    if (exists && access(target, W_OK) != 0)
        return false;
    const char *slash = strrchr(target, '/');
    char folder[PATH_MAX];
    text_format(folder, sizeof folder, "%.*s", slash ? (int)(slash - target) + 1 : 2,
                slash ? target : "./");
    if (!text_format(file->partial, sizeof file->partial, "%s.sandq-%" PRIx64, folder,
                     random_u64()))
        return fail_with(ENAMETOOLONG);
    file->target = target;
    if (!create(file, folder, exists ? old.st_mode & 0777 : 0666))
        return false;
    if (exists)
        fchmod(file->fd, old.st_mode & 0777); /* Undoes the umask, where there are modes at all. */
    return true;
}

bool atomic_file_commit(struct atomic_file *file)
{
    char descriptor[64];
    text_format(descriptor, sizeof descriptor, DESCRIPTORS "%d", file->fd);
    if (fsync(file->fd) != 0)
        return false;
    if (!file->has_name &&
        linkat(AT_FDCWD, descriptor, AT_FDCWD, file->partial, AT_SYMLINK_FOLLOW) != 0)
        return false;
    file->has_name = rename(file->partial, file->target) != 0;
    return !file->has_name;
}

void atomic_file_end(struct atomic_file *file)
{
    int error = errno;
    fd_release(&file->fd);
    if (file->has_name)
        unlink(file->partial);
    errno = error;
}
