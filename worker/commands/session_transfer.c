#include "commands/session_transfer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/output_file.h"

bool session_transfer_upload(const struct session_transfer *transfer, const char *source,
                             struct error *err)
{
    AUTO_FD int fd = strcmp(source, "-") ? open(source, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %m", source);

    AUTO_BUF struct buf content = {.max = transfer->piece_bytes};
    struct file_piece piece = {.path = transfer->path,
                               .executable = S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR)};
    do {
        buf_truncate(&content, 0);
        if (!buf_fill(&content, fd))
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

bool session_transfer_read(const struct session_transfer *transfer, int fd, struct error *err)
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
            return error_set(err, ERR_INVALID, "%s shrank while it was read; try again",
                             transfer->path);
        if (!fd_write_all(fd, buf_span(&content)))
            return error_set(err, ERR_SYSTEM, "cannot write the copy: %m");
        piece.offset += content.len;
    } while (piece.offset < first_size);
    return true;
}

static bool download(const void *transfer, int fd, struct error *err)
{
    return session_transfer_read(transfer, fd, err);
}

bool session_transfer_download(const struct session_transfer *transfer, const char *target,
                               struct error *err)
{
    return output_file_write(target, download, transfer, err);
}
