#include "commands/session_transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/atomic_file.h"

/* The piece is full unless the file has ended. */
static bool read_piece(int fd, struct buf *piece)
{
    buf_truncate(piece, 0);
    while (piece->len < piece->max) {
        size_t wanted = piece->max - piece->len;
        ssize_t count = read(fd, buf_reserve(piece, wanted), wanted);
        if (count == 0 || (count < 0 && errno != EINTR))
            return count == 0;
        buf_commit(piece, (size_t)MAX(count, 0));
    }
    return true;
}

bool session_transfer_upload(const struct session_transfer *transfer, const char *source,
                             struct error *err)
{
    AUTO_FD int fd = strcmp(source, "-") ? open(source, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %m", source);
    if (S_ISDIR(status.st_mode))
        return error_set(err, ERR_INVALID, "%s is a folder; put an archive of it", source);

    AUTO_BUF struct buf content = {.max = transfer->piece_bytes};
    struct file_piece piece = {.path = transfer->path,
                               .executable = S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR)};
    do {
        if (!read_piece(fd, &content))
            return error_set(err, ERR_SYSTEM, "cannot read %s: %m", source);
        if (!session_client_write(transfer->session, &piece, buf_span(&content), err)) {
            if (piece.offset)
                error_suffix(err, ". %s is incomplete", transfer->path);
            return false;
        }
        piece.offset += content.len;
    } while (content.len == content.max);
    return true;
}

static bool download(const struct session_transfer *transfer, int fd, struct error *err)
{
    struct file_piece piece = {.path = transfer->path, .length = transfer->piece_bytes};
    AUTO_BUF struct buf content = {0};
    uint64_t first_size = 0;
    do {
        uint64_t size = 0;
        if (!session_client_read(transfer->session, &piece, &content, &size, err))
            return false;
        if (piece.offset == 0)
            first_size = size;
        /* One that grows, as a log does, is copied as far as it went at first. */
        if (size < first_size || (!content.len && piece.offset < first_size))
            return error_set(err, ERR_SYSTEM, "%s shrank while it was read; try again",
                             transfer->path);
        if (!fd_write_all(fd, buf_span(&content)))
            return error_set(err, ERR_SYSTEM, "cannot write the copy: %m");
        piece.offset += content.len;
    } while (piece.offset < first_size);
    return true;
}

/* /dev/stdout may lead to a regular file, which its opener would not see replaced. */
static bool is_stream(const char *target)
{
    struct stat status;
    return stat(target, &status) == 0 &&
           (!S_ISREG(status.st_mode) || starts_with(target, "/dev/std") ||
            starts_with(target, "/dev/fd/"));
}

static bool report_unwritable(const char *target, struct error *err)
{
    return error_set(err, ERR_SYSTEM, "cannot write %s: %m", target);
}

bool session_transfer_download(const struct session_transfer *transfer, const char *target,
                               struct error *err)
{
    if (strcmp(target, "-") == 0)
        return download(transfer, STDOUT_FILENO, err);
    if (is_stream(target)) {
        AUTO_FD int fd = open(target, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (fd < 0)
            return report_unwritable(target, err);
        return download(transfer, fd, err);
    }
    AUTO_FREE char *linked = realpath(target, NULL);
    AUTO_ATOMIC_FILE struct atomic_file file = {.fd = -1};
    if (!atomic_file_begin(&file, linked ?: target)) {
        if (errno == EEXIST)
            return error_set(err, ERR_INVALID, "%s is a link to nothing; name the file itself",
                             target);
        return report_unwritable(target, err);
    }
    if (!download(transfer, file.fd, err))
        return false;
    if (!atomic_file_commit(&file))
        return report_unwritable(target, err);
    return true;
}
