#include "guest/init/input_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "guest/init/identity.h"
#include "guest/layout.h"

struct stage stage_create(void)
{
    return (struct stage){.stdin_bytes.max = 128 * MIB, .fd = -1};
}

static int create_with_folders(char *path, mode_t mode)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool made = mkdir(path, 0755) == 0 || errno == EEXIST;
        *slash = '/';
        if (!made)
            return -1;
    }
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

/* The file is dated a moment back, since the kernel's clock is too coarse to show a change that
 * the job makes at once. */
static bool remember(struct stage *stage)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - 1, .tv_nsec = 1}};
    struct stat status;
    if (futimens(stage->fd, times) != 0 || fstat(stage->fd, &status) != 0)
        return false;
    return inventory_put(&stage->files, stage->path, &status);
}

static int create(struct stage *stage)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    switch (stage->file.kind) {
    case FILE_INPUT:
        return open(INPUT_FILE, flags, 0644);
    case FILE_CASE_STDIN:
        stage->has_stdin_file = true;
        return open(STDIN_FILE, flags, 0444);
    default:
        return create_with_folders(stage->path, stage->file.kind == FILE_EXECUTABLE ? 0755 : 0644);
    }
}

static bool write_piece(struct stage *stage, struct span bytes)
{
    bool is_input = stage->file.kind == FILE_INPUT || stage->file.kind == FILE_CASE_STDIN;
    if (stage->fd < 0)
        stage->fd = create(stage);
    if (stage->fd < 0 || !fd_write_all(stage->fd, bytes))
        return false;
    if (stage->missing_bytes > 0)
        return true;
    bool ok = is_input || remember(stage);
    fd_release(&stage->fd);
    return ok;
}

bool stage_add_data(struct stage *stage, struct span bytes, struct error *err)
{
    if (bytes.len > stage->missing_bytes)
        return error_set(err, ERR_SYSTEM, "more data than the file's size");
    stage->missing_bytes -= bytes.len;
    if (stage->file.kind == FILE_STDIN)
        return buf_add_span(&stage->stdin_bytes, bytes) ||
               error_set(err, ERR_SYSTEM, "stdin is too large");

    identity_for_files(JOB_USER);
    bool ok =
        write_piece(stage, bytes) || error_set(err, errno == ENOMEM ? ERR_NO_MEMORY : ERR_SYSTEM,
                                               "cannot write %s: %m", stage->path);
    identity_for_files(0);
    return ok;
}

bool stage_begin_file(struct stage *stage, struct frame *frame, struct error *err)
{
    if (stage->missing_bytes || !frame_take_struct(frame, &stage->file, sizeof stage->file) ||
        !text_format(stage->path, sizeof stage->path, "%.*s", (int)frame->payload.len,
                     frame->payload.data))
        return error_set(err, ERR_SYSTEM, "a malformed file frame");
    stage->missing_bytes = stage->file.size;
    return stage->file.size > 0 || stage_add_data(stage, (struct span){0}, err);
}

void stage_forget(struct stage *stage)
{
    inventory_free(&stage->files);
    buf_free(&stage->stdin_bytes);
    stage->has_stdin_file = false;
}
