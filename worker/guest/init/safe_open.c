#include "guest/init/safe_open.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/glob.h"
#include "guest/file_errors.h"
#include "guest/init/folders.h"
#include "guest/layout.h"

enum { MAX_PLACES = 128 };

/* A mount that steps may reach. Volumes share a device with each other and with sandq's own
 * folders, so only the path tells them apart. */
static struct place {
    char *path;
    dev_t device;
    bool is_in_memory;
} places[MAX_PLACES];
static size_t place_count;
static const struct place *const work_place = &places[0];

struct location {
    const struct place *place;
    char path[PATH_MAX];
};

static int fail_with(int error)
{
    errno = error;
    return -1;
}

/* In FOLDER_PROC. */
static struct handle_name {
    char text[32];
} name_of(int handle)
{
    struct handle_name name;
    text_format(name.text, sizeof name.text, "self/fd/%d", handle);
    return name;
}

static int reopen(int handle, int flags, const struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        return fail_with(S_ISDIR(status->st_mode) ? EISDIR : FILE_IS_NOT_REGULAR);
    /* Not blocking, since the job may have locked the file with F_SETLEASE. */
    return openat(folder_fd(FOLDER_PROC), name_of(handle).text, flags | O_NONBLOCK | O_CLOEXEC);
}

bool safe_open_chmod(int handle, mode_t mode)
{
    return fchmodat(folder_fd(FOLDER_PROC), name_of(handle).text, mode, 0) == 0;
}

/* `top` is a file system of its own, so the device tells what is inside. */
int safe_open_in(const char *top, const char *path, int flags, struct stat *status)
{
    struct stat root;
    AUTO_FD int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 || fstat(handle, status) != 0 || stat(top, &root) != 0)
        return -1;
    if (status->st_dev != root.st_dev)
        return fail_with(FILE_IS_OUTSIDE);
    return reopen(handle, flags, status);
}

static bool read_real_path(int handle, char path[PATH_MAX])
{
    ssize_t len = readlinkat(folder_fd(FOLDER_PROC), name_of(handle).text, path, PATH_MAX - 1);
    path[MAX(len, 0)] = '\0';
    return len > 0;
}

static void add_place(const char *path)
{
    char real_path[PATH_MAX];
    struct stat status;
    struct statfs system;
    AUTO_FD int handle = open(path, O_PATH | O_CLOEXEC);
    if (place_count < MAX_PLACES && handle >= 0 && fstat(handle, &status) == 0 &&
        read_real_path(handle, real_path))
        places[place_count++] = (struct place){
            .path = must_strdup(real_path),
            .device = status.st_dev,
            .is_in_memory = fstatfs(handle, &system) == 0 && system.f_type == TMPFS_MAGIC,
        };
}

void safe_open_prepare(struct span setup_fields)
{
    static const enum folder folders[] = {FOLDER_WORK, FOLDER_TMP, FOLDER_HOME,
                                          FOLDER_SHARED_MEMORY};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        add_place(folder_path(folders[i]));
    for (const char *volume = frame_field_next(&setup_fields, FIELD_KEPT); volume;
         volume = frame_field_next(&setup_fields, FIELD_KEPT))
        add_place(volume);
}

static bool locate(int handle, const struct stat *status, unsigned how, struct location *location)
{
    if (!read_real_path(handle, location->path))
        return false;
    for (const struct place *place = places; place < places + place_count; place++) {
        if (place->device != status->st_dev || !path_is_within(location->path, place->path))
            continue;
        location->place = place;
        errno = FILE_IS_NOT_INSPECTED;
        return place == work_place || !(how & OPEN_ONLY_IN_WORK);
    }
    errno = FILE_IS_OUTSIDE;
    return false;
}

static int open_checked(int folder, const char *path, int flags, unsigned how, struct stat *status,
                        struct location *location)
{
    int handle = openat(folder, path, flags | O_PATH | O_CLOEXEC);
    if (handle >= 0 && fstat(handle, status) == 0 && locate(handle, status, how, location))
        return handle;
    fd_release(&handle);
    return -1;
}

int safe_open_handle(int folder, const char *path, int flags, struct stat *status)
{
    struct location location;
    return open_checked(folder, path, flags, 0, status, &location);
}

int safe_open(const char *path, int flags, struct stat *status)
{
    AUTO_FD int handle = safe_open_handle(AT_FDCWD, path, 0, status);
    return handle < 0 ? -1 : reopen(handle, flags, status);
}

/* Cuts `path` to its folder. */
static void split(char *path, char name[NAME_MAX + 1])
{
    char *slash = strrchr(path, '/');
    text_format(name, NAME_MAX + 1, "%s", slash ? slash + 1 : path);
    if (slash)
        slash[slash == path] = '\0';
    else
        memcpy(path, ".", sizeof ".");
}

/* The bound on a path bounds this recursion. It changes `path`. */
static int open_folder(char *path, unsigned how, struct location *location)
{
    struct stat status;
    int folder = open_checked(AT_FDCWD, path, O_DIRECTORY, how, &status, location);
    if (folder >= 0 || errno != ENOENT || !(how & OPEN_MAKES_FOLDERS) || strcmp(path, ".") == 0)
        return folder;
    char name[NAME_MAX + 1];
    split(path, name);
    AUTO_FD int parent = open_folder(path, how, location);
    if (parent < 0 || (mkdirat(parent, name, 0755) != 0 && errno != EEXIST))
        return -1;
    return open_checked(parent, name, O_DIRECTORY, how, &status, location);
}

int safe_open_folder(const char *path, unsigned how)
{
    char copy[MAX_FILE_PATH + 1];
    struct location location;
    text_format(copy, sizeof copy, "%s", path);
    return open_folder(copy, how, &location);
}

/* `name` may be empty. */
static void describe(struct checked_path *path, const struct location *location, const char *name)
{
    const char *inside = location->path + strlen(location->place->path);
    inside += *inside == '/';
    path->is_in_memory = location->place->is_in_memory;
    if (location->place != work_place || !text_format(path->in_work, sizeof path->in_work, "%s%s%s",
                                                      inside, *inside && *name ? "/" : "", name))
        *path->in_work = '\0';
}

static bool is_top_of_place(const char *path)
{
    struct stat status;
    struct location location;
    AUTO_FD int handle = open_checked(AT_FDCWD, path, O_NOFOLLOW, 0, &status, &location);
    return handle >= 0 && strcmp(location.path, location.place->path) == 0;
}

bool safe_open_parent(const char *path, unsigned how, struct checked_path *parent)
{
    char folder[MAX_FILE_PATH + 1];
    struct location location;
    text_format(folder, sizeof folder, "%s", path);
    split(folder, parent->name);
    parent->folder = strcmp(path, ".") == 0 ? -1 : open_folder(folder, how, &location);
    if (parent->folder >= 0) {
        describe(parent, &location, parent->name);
        return true;
    }
    int error = errno;
    errno = is_top_of_place(path) ? EBUSY : error;
    return false;
}

void checked_path_close(struct checked_path *path)
{
    fd_release(&path->folder);
}

int safe_open_create(struct checked_path *path, unsigned how)
{
    /* O_EXCL follows no link, not even one that leads nowhere. */
    int fd = openat(path->folder, path->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 || errno != EEXIST)
        return fd;
    struct stat status;
    struct location location;
    AUTO_FD int handle = open_checked(path->folder, path->name, 0, how, &status, &location);
    if (handle < 0)
        return errno == ENOENT ? fail_with(FILE_IS_OUTSIDE) : -1;
    describe(path, &location, "");
    return reopen(handle, O_WRONLY, &status);
}
