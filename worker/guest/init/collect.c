#include "guest/init/collect.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/glob.h"
#include "guest/init/identity.h"
#include "guest/layout.h"

enum { MAX_FIGURES = 100 };

struct collector {
    struct link *link;
    struct stage *stage;
    struct span fields;
    uint64_t bytes_left;
    size_t files_left;
    bool complete;
};

static bool is_regular(const char *path, struct stat *status)
{
    return lstat(path, status) == 0 && S_ISREG(status->st_mode);
}

/* Returns whether the content went too. */
static bool send_file(struct link *link, const char *path, const char *name,
                      struct file_header header, uint64_t max_bytes)
{
    chmod(path, 0600); /* The job may have locked itself out. */
    AUTO_FD int fd = header.size <= max_bytes ? open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    header.omitted = fd < 0;
    link_send(link, FRAME_FILE, SPAN_OF_STRUCT(header), span_of(name));
    static char chunk[FRAME_CHUNK];
    for (ssize_t got; fd >= 0 && (got = read(fd, chunk, sizeof chunk)) > 0;)
        link_send_chunks(link, FRAME_DATA, (struct span){chunk, (size_t)got});
    return fd >= 0;
}

static void send_report(struct link *link, const char *path, enum file_kind kind, uint64_t max)
{
    struct stat status;
    if (is_regular(path, &status))
        send_file(link, path, "", (struct file_header){kind, (uint64_t)status.st_size, 0}, max);
}

static void send_output(struct collector *out, const char *path, const char *name, off_t size)
{
    if (out->files_left == 0) {
        out->complete = false;
        return;
    }
    out->files_left--;
    struct file_header header = {FILE_PLAIN, (uint64_t)size, 0};
    if (send_file(out->link, path, name, header, out->bytes_left))
        out->bytes_left -= header.size;
}

static bool is_wanted(struct span fields, const char *path)
{
    for (const char *glob; (glob = field_next(&fields, FIELD_OUTPUT));)
        if (glob_matches_path(glob, path))
            return true;
    return false;
}

static int is_candidate(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
           strcmp(entry->d_name, "__pycache__") != 0;
}

static void walk(struct collector *out, char *path, size_t len);

/* `path` holds the folder, with its slash, in its first `len` bytes. */
static void visit(struct collector *out, char *path, size_t len, const char *name)
{
    struct stat status;
    /* The bound on a path also bounds the depth of this recursion. */
    if (!text_format(path + len, MAX_FILE_PATH - len, "%s", name) || lstat(path, &status) != 0) {
        out->complete = false;
    } else if (S_ISDIR(status.st_mode)) {
        chmod(path, 0700);
        len += strlen(name);
        path[len] = '/';
        walk(out, path, len + 1);
    } else if (S_ISREG(status.st_mode) && !stage_is_unchanged(out->stage, path, &status) &&
               is_wanted(out->fields, path)) {
        send_output(out, path, path, status.st_size);
    }
}

static void walk(struct collector *out, char *path, size_t len)
{
    path[len] = '\0';
    struct dirent **entries = NULL;
    int count = scandir(len ? path : ".", &entries, is_candidate, alphasort);
    out->complete &= count >= 0;
    for (int i = 0; i < count; i++) {
        visit(out, path, len, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

static void send_figures(struct collector *out)
{
    for (int number = 1; number <= MAX_FIGURES; number++) {
        char path[64];
        struct stat status;
        text_format(path, sizeof path, REPORT_FOLDER "/figure-%d.png", number);
        if (!is_regular(path, &status))
            return;
        /* A file of the job's own keeps its name. */
        char name[64];
        text_format(name, sizeof name, "figure-%d.png", number);
        for (int copy = 2; access(name, F_OK) == 0; copy++)
            text_format(name, sizeof name, "figure-%d-%d.png", number, copy);
        send_output(out, path, name, status.st_size);
    }
}

bool collect_outputs(struct link *link, struct stage *stage, const struct run_request *request,
                     struct span fields)
{
    struct collector out = {link, stage, fields, request->file_bytes, MAX_OUTPUT_FILES, true};
    identity_for_files(JOB_USER);
    send_report(link, RESULT_FILE, FILE_RESULT, request->file_bytes);
    send_report(link, EXCEPTION_FILE, FILE_EXCEPTION, MAX_EXCEPTION_BYTES);
    if (field_next(&fields, FIELD_OUTPUT)) {
        char path[MAX_FILE_PATH + 1];
        walk(&out, path, 0);
        send_figures(&out);
    }
    identity_for_files(0);
    return out.complete;
}
