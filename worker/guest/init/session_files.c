#include "guest/init/session_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/file_errors.h"
#include "guest/init/file_memory.h"
#include "guest/init/output_files.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

void session_files_refuse(struct init *init, struct run *run, const struct error *why)
{
    frame_stream_send_chunks(&init->worker, FRAME_STDERR, span_of(why->message));
    run->report.wait_status = W_EXITCODE(1, 0);
    run->report.flags |= RUN_REFUSED;
}

void session_files_fail(struct init *init, struct run *run, const char *action, const char *path,
                        int error)
{
    struct error why = {0};
    error_format(&why, ERR_INVALID, "cannot %s %.300s: %s", action, path,
                 file_error_explain(error));
    session_files_refuse(init, run, &why);
    run->report.wait_status = (uint64_t)W_EXITCODE(error, 0);
}

static unsigned how_to_create(const struct file_header *header)
{
    return OPEN_MAKES_FOLDERS | (header->only_in_work ? OPEN_ONLY_IN_WORK : 0);
}

/* A folder stays. */
static bool remove_if_there(const struct upload *upload, const struct checked_path *path)
{
    if (unlinkat(path->folder, path->name, 0) != 0)
        return errno == ENOENT || errno == EISDIR;
    inventory_forget(upload->files, path->in_work);
    return true;
}

static bool delete_file(const struct upload *upload)
{
    AUTO_CHECKED_PATH struct checked_path path = {.folder = -1};
    if (!safe_open_parent(upload->path, 0, &path))
        return errno == ENOENT || errno == ENOTDIR || errno == EBUSY;
    return remove_if_there(upload, &path);
}

/* Before anything is replaced, so that a file that cannot fit costs nothing. */
static bool check_room(const struct checked_path *path, const struct file_header *header)
{
    struct stat old = {0};
    struct statfs disk;
    if (fstatat(path->folder, path->name, &old, 0) != 0 || !S_ISREG(old.st_mode))
        old.st_blocks = 0;
    uint64_t growth = header->size - MIN(header->size, (uint64_t)old.st_blocks * S_BLKSIZE);
    if (fstatfs(path->folder, &disk) == 0 && disk.f_blocks &&
        growth > disk.f_bavail * (uint64_t)disk.f_bsize) {
        errno = ENOSPC;
        return false;
    }
    return !path->is_in_memory || file_memory_has_room(growth + FILE_OVERHEAD_BYTES);
}

static bool prepare_name(const struct upload *upload, const struct file_header *header,
                         struct checked_path *path)
{
    return safe_open_parent(upload->path, how_to_create(header), path) &&
           check_room(path, header) && (!header->replaces || remove_if_there(upload, path));
}

static bool make_folder(const struct upload *upload, const struct file_header *header)
{
    AUTO_CHECKED_PATH struct checked_path path = {.folder = -1};
    if (!prepare_name(upload, header, &path) && errno != EBUSY)
        return false;
    AUTO_FD int folder = safe_open_folder(upload->path, how_to_create(header));
    return folder >= 0 && (!header->has_mode || safe_open_chmod(folder, (mode_t)header->mode));
}

static bool make_link(const struct upload *upload, const struct file_header *header,
                      struct span target)
{
    char text[PATH_MAX];
    AUTO_CHECKED_PATH struct checked_path path = {.folder = -1};
    text_format(text, sizeof text, "%.*s", (int)target.len, target.data);
    return prepare_name(upload, header, &path) && remove_if_there(upload, &path) &&
           symlinkat(text, path.folder, path.name) == 0;
}

/* After each piece, since a turn may end before the file does, and must not seem to have made it.
 */
static void note_progress(const struct upload *upload)
{
    inventory_note_step(upload->files, upload->place.in_work, upload->fd);
}

static bool open_file(struct upload *upload, const struct file_header *header)
{
    if (prepare_name(upload, header, &upload->place))
        upload->fd = safe_open_create(&upload->place, how_to_create(header));
    else if (errno == EBUSY)
        errno = EISDIR;
    checked_path_close(&upload->place);
    bool sets_mode = header->has_mode || header->kind == FILE_EXECUTABLE;
    bool ok =
        upload->fd >= 0 &&
        (!sets_mode || fchmod(upload->fd, header->has_mode ? (mode_t)header->mode : 0755) == 0) &&
        (header->placed ? lseek(upload->fd, (off_t)header->offset, SEEK_SET) >= 0
                        : ftruncate(upload->fd, 0) == 0);
    if (ok)
        note_progress(upload);
    return ok;
}

/* These belong to root, in a sticky folder, so the session's processes cannot replace them. */
static bool open_for_kernel(struct upload *upload, const char *path)
{
    switch_user_for_files(0);
    upload->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    return upload->fd >= 0;
}

static bool begin_entry(struct upload *upload, const struct file_header *header, struct span target)
{
    switch (header->kind) {
    case FILE_TURN_CODE:
        return open_for_kernel(upload, CODE_FILE);
    case FILE_TURN_VARIABLES:
        return open_for_kernel(upload, VARIABLES_FILE);
    case FILE_STDIN:
        return open_for_kernel(upload, STDIN_FILE);
    case FILE_INPUT:
        return open_for_kernel(upload, INPUT_FILE);
    case FILE_DELETED:
        return delete_file(upload);
    case FILE_LISTED_FOLDER:
        return make_folder(upload, header);
    case FILE_LISTED_LINK:
        return make_link(upload, header, target);
    default:
        return open_file(upload, header);
    }
}

static void fail_upload(struct upload *upload, const char *action)
{
    upload->failure = errno;
    upload->failed_action = action;
    fd_release(&upload->fd);
}

void session_files_begin_file(struct upload *upload, struct frame *frame)
{
    struct file_header header;
    fd_release(&upload->fd);
    if (upload->failure || !frame_take_struct(frame, &header, sizeof header))
        return;
    struct span target = {0};
    struct span path = frame_split_link(frame->payload, &target);
    text_format(upload->path, sizeof upload->path, "%.*s", (int)path.len, path.data);
    upload->place = (struct checked_path){.folder = -1};
    switch_user_for_files(JOB_USER);
    if (!begin_entry(upload, &header, target))
        fail_upload(upload, header.kind == FILE_DELETED ? "delete" : "write");
    switch_user_for_files(0);
}

void session_files_add_data(struct upload *upload, struct span bytes)
{
    if (upload->fd < 0)
        return;
    /* A running turn may have taken the room that there was. */
    bool ok = (!upload->place.is_in_memory || file_memory_has_room(bytes.len)) &&
              fd_write_all(upload->fd, bytes);
    int error = errno;
    if (*upload->place.in_work) {
        switch_user_for_files(JOB_USER);
        note_progress(upload);
        switch_user_for_files(0);
    }
    errno = error;
    if (!ok)
        fail_upload(upload, "write");
}

bool session_files_end_upload(struct upload *upload, struct init *init, struct run *run)
{
    int failure = upload->failure;
    fd_release(&upload->fd);
    if (failure)
        session_files_fail(init, run, upload->failed_action, upload->path, failure);
    upload->failure = 0;
    return !failure;
}

static bool send_piece(struct frame_stream *worker, struct run_request *request, const char *path)
{
    struct stat status;
    AUTO_FD int fd = safe_open(path, O_RDONLY, &status);
    if (fd < 0)
        return false;
    uint64_t size = (uint64_t)status.st_size;
    uint64_t len = MIN(request->length, size - MIN(size, request->offset));
    struct file_header header = {.kind = FILE_PLAIN, .size = len, .rest = size - len};
    bool fits = output_files_take_room(request, &header);
    output_files_send_one(worker, header, path, fits ? fd : -1, request->offset);
    return true;
}

void session_files_read(struct init *init, struct run *run)
{
    struct span paths = run->fields;
    switch_user_for_files(JOB_USER);
    const char *path = frame_field_next(&paths, FIELD_ARGUMENT);
    while (path && send_piece(&init->worker, &run->request, path))
        path = frame_field_next(&paths, FIELD_ARGUMENT);
    if (path)
        session_files_fail(init, run, "read", path, errno);
    switch_user_for_files(0);
}
