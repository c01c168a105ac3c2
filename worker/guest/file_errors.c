#include "guest/file_errors.h"

#include <string.h>

#include "common/base.h"

#define DISK_IS_FULL                                                                               \
    "the session's disk is full, or has too many files; delete some, or open one with more "       \
    "limits.disk_mb"

static const struct file_error {
    int error;
    const char *reason;
    const char *explanation; /* NULL for the C library's. */
} errors[] = {
    {ENOENT, "not_found", NULL},
    {EEXIST, "exists", NULL},
    {ENOTDIR, "not_a_folder", NULL},
    {EISDIR, "is_a_folder", "it is a folder"},
    {ENOTEMPTY, "not_empty", "it is a folder that is not empty"},
    {FILE_IS_NOT_REGULAR, "not_a_file", "it is not a regular file"},
    {ENOSPC, "no_space", DISK_IS_FULL},
    {EDQUOT, "no_space", NULL},
    {EFBIG, "no_space", NULL},
    {ENOMEM, "no_space",
     "files count towards the session's memory, which is full; free some, or open one with more "
     "limits.memory_mb"},
    {EACCES, "denied", NULL},
    {EPERM, "denied", NULL},
    {EROFS, "denied", NULL},
    {EBUSY, "denied", "it is or holds one of the sandbox's own folders, or a volume"},
    {FILE_IS_OUTSIDE, "denied",
     "it, or a link on that path, does not lead to something in the working folder, /tmp, the home "
     "folder, /dev/shm or a writable volume"},
    {FILE_IS_NOT_INSPECTED, "denied",
     "the policy `enforce` inspects only the working folder, so steps put files nowhere else"},
    {FILE_HAS_CHANGED, "changed",
     "it does not have the SHA-256 in if_sha256, or could not be read whole; read it again"},
    {FILE_IS_TOO_DEEP, "other", "its folders are nested too deeply; use a turn"},
    {FILE_HAS_TOO_MANY_NAMES, "other", "a folder has too many entries; use a turn"},
    {ETIMEDOUT, "other", "it took too long, and may be done in part; send it again, or use a turn"},
};

static const struct file_error *find(int error)
{
    static const struct file_error unknown = {.reason = "other"};
    for (size_t i = 0; i < ARRAY_LEN(errors); i++)
        if (errors[i].error == error)
            return &errors[i];
    return &unknown;
}

const char *file_error_reason(int error)
{
    return find(error)->reason;
}

const char *file_error_explain(int error)
{
    return find(error)->explanation ?: strerror(error);
}
