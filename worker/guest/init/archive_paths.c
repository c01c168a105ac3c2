#include "guest/init/archive_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The modes that have been lifted along one path. */
struct lifted {
    int root;
    char path[PATH_MAX];
    size_t count;
    struct {
        uint16_t end, mode;
    } parts[PATH_MAX / 2];
};

static struct lifted lifted;
static bool has_lifted;

enum folder archive_root_folder(enum archive_root root)
{
    static const enum folder folders[ARCHIVE_ROOTS] = {
        [ROOT_WORK] = FOLDER_WORK, [ROOT_TMP] = FOLDER_TMP, [ROOT_HOME] = FOLDER_HOME};
    return folders[root];
}

static int root_fd(enum archive_root root)
{
    return folder_fd(archive_root_folder(root));
}

static bool is_in_root(enum archive_root root, const struct stat *status)
{
    static dev_t devices[ARCHIVE_ROOTS];
    struct stat top;
    if (!devices[root] && fstat(root_fd(root), &top) == 0)
        devices[root] = top.st_dev;
    errno = EXDEV;
    return status->st_dev == devices[root];
}

static void lift_part(size_t end, mode_t needed)
{
    struct stat status;
    char next = lifted.path[end];
    lifted.path[end] = '\0';
    if (fstatat(lifted.root, lifted.path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        !(status.st_mode & needed) &&
        fchmodat(lifted.root, lifted.path, (status.st_mode & ALLPERMS) | needed, 0) == 0) {
        lifted.parts[lifted.count].end = (uint16_t)end;
        lifted.parts[lifted.count++].mode = status.st_mode & ALLPERMS;
        has_lifted = true;
    }
    lifted.path[end] = next;
}

/* After a failure: returns whether it is worth another try. put_modes_back must follow. */
static bool lift_modes(enum archive_root root, const char *path, bool to_read)
{
    if (errno != EACCES)
        return false;
    lifted.root = root_fd(root);
    text_format(lifted.path, sizeof lifted.path, "%s", path);
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        lift_part((size_t)(slash - path), S_IXUSR);
    if (to_read)
        lift_part(strlen(path), S_IRUSR);
    errno = EACCES;
    return lifted.count > 0;
}

static void put_modes_back(void)
{
    int error = errno;
    while (lifted.count) {
        lifted.count--;
        lifted.path[lifted.parts[lifted.count].end] = '\0';
        if (fchmodat(lifted.root, lifted.path, lifted.parts[lifted.count].mode, 0) != 0)
            continue; /* A process has moved it meanwhile. */
    }
    errno = error;
}

bool archive_stat(enum archive_root root, const char *path, struct stat *status)
{
    int result = fstatat(root_fd(root), path, status, AT_SYMLINK_NOFOLLOW);
    if (result != 0 && lift_modes(root, path, false))
        result = fstatat(root_fd(root), path, status, AT_SYMLINK_NOFOLLOW);
    put_modes_back();
    return result == 0 && is_in_root(root, status);
}

static int open_quietly(enum archive_root root, const char *path)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = openat(root_fd(root), *path ? path : ".", flags | O_NOATIME);
    /* Only its owner may ask for that. */
    return fd < 0 && errno == EPERM ? openat(root_fd(root), *path ? path : ".", flags) : fd;
}

int archive_open(enum archive_root root, const char *path, struct stat *status)
{
    int fd = open_quietly(root, path);
    if (fd < 0 && lift_modes(root, path, true))
        fd = open_quietly(root, path);
    put_modes_back();
    /* A process may have swapped a folder on the way for a link, even to init's own /proc. */
    if (fd >= 0 && (fstat(fd, status) != 0 || !is_in_root(root, status)))
        fd_release(&fd);
    return fd;
}

bool archive_read_link(enum archive_root root, const char *path, char target[PATH_MAX])
{
    ssize_t len = readlinkat(root_fd(root), path, target, PATH_MAX - 1);
    if (len < 0 && lift_modes(root, path, false))
        len = readlinkat(root_fd(root), path, target, PATH_MAX - 1);
    put_modes_back();
    target[MAX(len, 0)] = '\0';
    return len > 0;
}

bool archive_link(enum archive_root root, const char *existing, const char *path)
{
    int result = linkat(root_fd(root), existing, root_fd(root), path, 0);
    if (result != 0 && lift_modes(root, existing, false))
        result = linkat(root_fd(root), existing, root_fd(root), path, 0);
    put_modes_back();
    return result == 0;
}

bool archive_has_lifted_modes(void)
{
    bool has = has_lifted;
    has_lifted = false;
    return has;
}
