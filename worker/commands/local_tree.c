#include "commands/local_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/crypto.h"

static bool is_plain_name(struct span name)
{
    errno = EINVAL;
    return name.len && name.len <= NAME_MAX && !span_is(name, ".") && !span_is(name, "..");
}

/* Sets *name to the path's last part. */
static int open_parent(int top, const char *path, const char **name)
{
    int folder = fcntl(top, F_DUPFD_CLOEXEC, 0);
    while (folder >= 0) {
        struct span part = {path, strcspn(path, "/")};
        bool is_plain = is_plain_name(part);
        if (is_plain && !path[part.len]) {
            *name = path;
            return folder;
        }
        AUTO_FD int parent = folder;
        if (!is_plain)
            return -1;
        char text[NAME_MAX + 1];
        text_format(text, sizeof text, "%.*s", (int)part.len, part.data);
        folder = openat(parent, text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        path += part.len + 1;
    }
    return -1;
}

bool local_file_begin(struct local_file *file, int top, const char *path)
{
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    text_format(file->partial, sizeof file->partial, ".sandq-%s", uuid);
    file->folder = open_parent(top, path, &file->name);
    if (file->folder >= 0)
        file->fd =
            openat(file->folder, file->partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file->fd >= 0;
}

bool local_file_commit(struct local_file *file, unsigned mode)
{
    if (fchmod(file->fd, mode & ACCESSPERMS) != 0)
        return false;
    /* Some file systems report a failed write only at a close. */
    int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (close(copy) != 0 || renameat(file->folder, file->partial, file->folder, file->name) != 0)
        return false;
    fd_release(&file->fd);
    return true;
}

void local_file_end(struct local_file *file)
{
    if (file->fd >= 0)
        unlinkat(file->folder, file->partial, 0);
    fd_release(&file->fd);
    fd_release(&file->folder);
}

bool local_tree_make_folder(int top, const char *path, unsigned mode)
{
    const char *name = NULL;
    AUTO_FD int parent = open_parent(top, path, &name);
    struct stat status;
    if (parent < 0)
        return false;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(status.st_mode) &&
        unlinkat(parent, name, 0) != 0)
        return false;
    if (mkdirat(parent, name, S_IRWXU) != 0 && errno != EEXIST)
        return false;
    AUTO_FD int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder >= 0 && fchmod(folder, mode & ACCESSPERMS) == 0;
}

bool local_tree_make_link(int top, const char *path, const char *target)
{
    const char *name = NULL;
    AUTO_FD int parent = open_parent(top, path, &name);
    return parent >= 0 && (unlinkat(parent, name, 0) == 0 || errno == ENOENT) &&
           symlinkat(target, parent, name) == 0;
}
