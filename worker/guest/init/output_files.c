#include "guest/init/output_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/glob.h"
#include "guest/init/folders.h"
#include "guest/init/safe_open.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

enum { MAX_FIGURES = 100 };

struct collector {
    struct init *init;
    struct run *run;
    const struct timespec *since; /* Set in a session, whose files must keep their modes. */
    struct run_request room;      /* What is left of its limits. */
    const char *top;              /* The folder that is being walked. */
    size_t files_left;
    bool saw_change, trusts_inventory;
};

void output_files_send_one(struct frame_stream *worker, struct file_header header, const char *name,
                           int fd, uint64_t offset)
{
    static char chunk[FRAME_CHUNK];
    header.omitted = fd < 0;
    frame_stream_send(worker, FRAME_FILE, SPAN_OF_STRUCT(header), span_of(name));
    for (uint64_t done = 0; fd >= 0 && done < header.size; done += sizeof chunk) {
        size_t len = MIN(sizeof chunk, header.size - done);
        ssize_t got = pread(fd, chunk, len, (off_t)(offset + done));
        size_t filled = got > 0 ? (size_t)got : 0;
        memset(chunk + filled, 0, len - filled); /* It has shrunk meanwhile. */
        frame_stream_send_chunks(worker, FRAME_DATA, (struct span){chunk, len});
    }
}

bool output_files_take_room(struct run_request *room, struct file_header *header)
{
    if (header->size <= room->file_bytes) {
        room->file_bytes -= header->size;
        return true;
    }
    header->large = header->size <= MIN(room->large_file_bytes, room->large_bytes);
    if (header->large)
        room->large_bytes -= header->size;
    return header->large;
}

static int open_report(const char *path, struct stat *status)
{
    int folder = folder_fd(FOLDER_REPORTS);
    const char *name = folder_report_name(path);
    if (fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status->st_mode))
        return -1;
    /* The job may have locked itself out. */
    if (!(status->st_mode & S_IRUSR) && fchmodat(folder, name, 0600, 0) != 0)
        return -1;
    return openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static void send_report(struct frame_stream *worker, const char *path, enum file_kind kind,
                        uint64_t max)
{
    struct stat status;
    AUTO_FD int fd = open_report(path, &status);
    if (fd < 0)
        return;
    uint64_t size = (uint64_t)status.st_size;
    if (kind == FILE_VALUE || kind == FILE_TEST_REPORT)
        size = MIN(size, max);
    output_files_send_one(worker, (struct file_header){.kind = kind, .size = size}, "",
                          size <= max ? fd : -1, 0);
}

bool output_files_make_feedback_folder(struct error *err)
{
    switch_user_for_files(JOB_USER);
    bool ok = mkdirat(folder_fd(FOLDER_REPORTS), folder_report_name(FEEDBACK_FOLDER), 0755) == 0;
    if (!ok)
        error_format(err, ERR_SYSTEM, "cannot make " FEEDBACK_FOLDER ": %m");
    switch_user_for_files(0);
    return ok;
}

/* A long one loses its middle, since a checker often logs first and gives its reason last. */
static void send_feedback(struct frame_stream *worker)
{
    static char text[MAX_VALUE_BYTES];
    struct stat status;
    AUTO_FD int fd = open_report(FEEDBACK_FILE, &status);
    if (fd < 0)
        return;
    size_t len = MIN((size_t)status.st_size, sizeof text);
    size_t head = len / 2;
    size_t tail = len - head;
    if (pread(fd, text, head, 0) != (ssize_t)head ||
        pread(fd, text + head, tail, status.st_size - (off_t)tail) != (ssize_t)tail)
        return;
    struct file_header header = {.kind = FILE_VALUE, .size = len};
    frame_stream_send(worker, FRAME_FILE, SPAN_OF_STRUCT(header), (struct span){0});
    frame_stream_send_chunks(worker, FRAME_DATA, (struct span){text, len});
}

static void send_output(struct collector *collector, int fd, const char *name, off_t size)
{
    if (collector->files_left == 0) {
        collector->run->report.flags |= RUN_FILES_CUT;
        return;
    }
    collector->files_left--;
    struct file_header header = {.kind = FILE_PLAIN, .size = (uint64_t)size};
    bool fits = fd >= 0 && output_files_take_room(&collector->room, &header);
    output_files_send_one(&collector->init->worker, header, name, fits ? fd : -1, 0);
}

static bool matches_any(struct span fields, enum field_tag tag, const char *path)
{
    for (const char *glob = frame_field_next(&fields, tag); glob;
         glob = frame_field_next(&fields, tag))
        if ((*glob == '/') == (*path == '/') && glob_matches_path(glob, path))
            return true;
    return false;
}

static bool is_wanted(struct span fields, const char *path)
{
    return matches_any(fields, FIELD_OUTPUT, path) && !matches_any(fields, FIELD_UNWANTED, path);
}

static bool was_touched_since(const struct timespec *since, const struct stat *status)
{
    const struct timespec *touched = &status->st_ctim;
    return touched->tv_sec != since->tv_sec ? touched->tv_sec > since->tv_sec
                                            : touched->tv_nsec >= since->tv_nsec;
}

/* A session's file is also new if its folder was renamed, or if it was written between turns. */
static bool has_changed(const struct collector *collector, const char *path,
                        const struct stat *status)
{
    struct inventory *files = &collector->init->input.files;
    bool is_as_before = inventory_check(files, path, status);
    if (!collector->since)
        return !is_as_before;
    if (!is_as_before && !inventory_put(files, path, status))
        collector->run->report.flags |= RUN_FILES_CUT;
    if (was_touched_since(collector->since, status))
        return !inventory_is_from_step(files, path, status);
    return !is_as_before && collector->trusts_inventory;
}

static void visit_file(struct collector *collector, const char *path, struct stat *status)
{
    if (!has_changed(collector, path, status))
        return;
    collector->saw_change = true;
    if (!is_wanted(collector->run->fields, path))
        return;
    if (!collector->since)
        chmod(path, 0600);
    AUTO_FD int fd = safe_open_in(collector->top, path, O_RDONLY, status);
    if (fd >= 0 || errno == EACCES)
        send_output(collector, fd, path, status->st_size);
}

static int is_candidate(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
           strcmp(entry->d_name, "__pycache__") != 0;
}

static void walk(struct collector *collector, char *path, size_t len);

/* `path` holds the folder, with its slash, in its first `len` bytes. */
static void visit(struct collector *collector, char *path, size_t len, const char *name)
{
    struct stat status;
    /* The bound on a path also bounds the depth of this recursion. */
    if (!text_format(path + len, MAX_FILE_PATH - len, "%s", name) || lstat(path, &status) != 0) {
        collector->run->report.flags |= RUN_FILES_CUT;
    } else if (S_ISDIR(status.st_mode)) {
        if (!collector->since)
            chmod(path, 0700);
        len += strlen(name);
        path[len] = '/';
        walk(collector, path, len + 1);
    } else if (S_ISREG(status.st_mode)) {
        visit_file(collector, path, &status);
    }
}

static void walk(struct collector *collector, char *path, size_t len)
{
    path[len] = '\0';
    struct dirent **entries = NULL;
    int count = scandir(len ? path : ".", &entries, is_candidate, alphasort);
    if (count < 0)
        collector->run->report.flags |= RUN_FILES_CUT;
    for (int i = 0; i < count; i++) {
        visit(collector, path, len, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

static void send_deletion(void *context, const char *path)
{
    struct collector *collector = context;
    if (!is_wanted(collector->run->fields, path))
        return;
    if (collector->files_left == 0) {
        collector->run->report.flags |= RUN_FILES_CUT;
        return;
    }
    collector->files_left--;
    output_files_send_one(&collector->init->worker, (struct file_header){.kind = FILE_DELETED},
                          path, -1, 0);
}

static void send_changes(struct collector *collector)
{
    struct inventory *files = &collector->init->input.files;
    char path[MAX_FILE_PATH + 1];
    collector->trusts_inventory = !files->has_gaps;
    files->has_gaps = false;
    walk(collector, path, 0);
    inventory_sweep(files, send_deletion, collector);
}

static bool names_folder(struct span fields, const char *folder)
{
    for (const char *glob = frame_field_next(&fields, FIELD_OUTPUT); glob;
         glob = frame_field_next(&fields, FIELD_OUTPUT))
        if (starts_with(glob, folder))
            return true;
    return false;
}

/* They are empty when a job starts, so all that is in them is its own. */
static void send_other_folders(struct collector *collector)
{
    static const char *const folders[] = {OUTPUT_FOLDERS};
    char path[MAX_FILE_PATH + 1];
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        collector->top = folders[i];
        text_format(path, sizeof path, "%s/", folders[i]);
        if (names_folder(collector->run->fields, path))
            walk(collector, path, strlen(path));
    }
}

/* The launcher links a figure to the job's own image file of it, if there is one. */
static bool is_sent_as_file(const struct collector *collector, int number)
{
    char link_path[64];
    char path[MAX_FILE_PATH + 1] = "";
    text_format(link_path, sizeof link_path, REPORT_FOLDER "/figure-%d.saved", number);
    return readlink(link_path, path, MAX_FILE_PATH) > 0 && is_wanted(collector->run->fields, path);
}

/* Returns whether there is one. */
static bool send_figure(struct collector *collector, int number, const char *ending)
{
    char name[64];
    struct stat status;
    text_format(name, sizeof name, REPORT_FOLDER "/figure-%d.%s", number, ending);
    AUTO_FD int fd = open_report(name, &status);
    if (fd < 0 || is_sent_as_file(collector, number))
        return fd >= 0;
    /* A file of the job's own keeps its name. */
    text_format(name, sizeof name, "figure-%d.%s", number, ending);
    for (int copy = 2; access(name, F_OK) == 0; copy++)
        text_format(name, sizeof name, "figure-%d-%d.%s", number, copy, ending);
    send_output(collector, fd, name, status.st_size);
    return true;
}

static void send_figures(struct collector *collector)
{
    static const char *const endings[] = {"png", "jpg", "gif", "webp", "svg", "html"};
    if (faccessat(folder_fd(FOLDER_REPORTS), "figures-cut", F_OK, 0) == 0)
        collector->run->report.flags |= RUN_FIGURES_CUT;
    bool found = true;
    for (int number = 1; found && number <= MAX_FIGURES; number++) {
        found = false;
        for (size_t i = 0; i < ARRAY_LEN(endings); i++)
            found |= send_figure(collector, number, endings[i]);
    }
}

bool output_files_send_all(struct init *init, struct run *run, const struct timespec *since)
{
    uint64_t max_bytes = run->request.file_bytes;
    struct collector collector = {.init = init,
                                  .run = run,
                                  .since = since,
                                  .top = folder_path(FOLDER_WORK),
                                  .room = run->request,
                                  .files_left = MAX_OUTPUT_FILES};
    switch_user_for_files(JOB_USER);
    send_report(&init->worker, RESULT_FILE, FILE_RESULT, max_bytes);
    send_report(&init->worker, EXCEPTION_FILE, FILE_EXCEPTION, MAX_EXCEPTION_BYTES);
    if (init->input.has_tests)
        send_report(&init->worker, TEST_REPORT_FILE, FILE_TEST_REPORT, MAX_TEST_REPORT_BYTES);
    if (run->request.has_feedback)
        send_feedback(&init->worker);
    if (since) {
        send_report(&init->worker, VALUE_FILE, FILE_VALUE, MAX_VALUE_BYTES);
        send_report(&init->worker, DISPLAYS_FILE, FILE_DISPLAYS, MAX_DISPLAYS_BYTES);
        send_report(&init->worker, FACTS_FILE, FILE_FACTS, MAX_FACTS_BYTES);
    }
    struct span fields = run->fields;
    bool wants_files = frame_field_next(&fields, FIELD_OUTPUT);
    if (wants_files) {
        send_changes(&collector);
        send_other_folders(&collector);
        send_figures(&collector);
    } else if (max_bytes) {
        init->input.files.has_gaps = true;
    }
    switch_user_for_files(0);
    return collector.saw_change || !wants_files;
}
