#include "guest/init/file_listing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest/file_errors.h"
#include "guest/init/folders.h"
#include "guest/init/safe_open.h"
#include "guest/init/session_files.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

/* These bound the time and the memory that one request takes from init. */
enum { MAX_NAMES_READ = 1000000, MAX_NAMES_HELD = 2 * MAX_OUTPUT_FILES };

struct listing {
    struct frame_stream *worker;
    size_t sent, names_read, names_held;
    bool is_full; /* There is more, for a request that begins after the last entry. */
    char path[MAX_STEP_PATH + 1];
};

struct names {
    char **items;
    size_t count, allocated;
};

static enum file_kind kind_of(const struct stat *status)
{
    if (S_ISREG(status->st_mode))
        return FILE_LISTED_FILE;
    if (S_ISDIR(status->st_mode))
        return FILE_LISTED_FOLDER;
    return S_ISLNK(status->st_mode) ? FILE_LISTED_LINK : FILE_LISTED_OTHER;
}

static struct file_header header_of(const struct stat *status)
{
    int64_t seconds = MIN(MAX(status->st_mtim.tv_sec, 0), INT64_MAX / 2000);
    return (struct file_header){
        .kind = kind_of(status),
        .size = S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0,
        .omitted = true,
        .mode = status->st_mode & ALLPERMS,
        .modified_ms = (uint64_t)(seconds * 1000 + status->st_mtim.tv_nsec / 1000000),
    };
}

/* It is `name` in `folder`, and is shown as `path`. */
static void send_entry(struct frame_stream *worker, struct file_header header, int folder,
                       const char *name, const char *path)
{
    char text[MAX_FILE_PATH + 1 + PATH_MAX];
    text_format(text, MAX_FILE_PATH + 1, "%s", path);
    size_t len = strlen(text);
    if (header.kind == FILE_LISTED_LINK) {
        struct stat status;
        AUTO_FD int target = safe_open_handle(folder, name, 0, &status);
        if (target >= 0)
            header.target_kind = kind_of(&status);
        ssize_t got = readlinkat(folder, name, text + len + 1, PATH_MAX);
        len += 1 + (size_t)MAX(got, 0);
    }
    frame_stream_send(worker, FRAME_FILE, SPAN_OF_STRUCT(header), (struct span){text, len});
}

bool file_listing_send(struct frame_stream *worker, const char *path)
{
    struct stat status;
    AUTO_FD int handle = safe_open_handle(AT_FDCWD, path, O_NOFOLLOW, &status);
    if (handle < 0)
        return false;
    /* The link is read in a folder that has been checked, so it is not another by then. */
    AUTO_CHECKED_PATH struct checked_path link = {.folder = -1};
    if (S_ISLNK(status.st_mode) && !safe_open_parent(path, 0, &link))
        return false;
    send_entry(worker, header_of(&status), link.folder, link.name, path);
    return true;
}

void file_listing_stat(struct init *init, struct run *run)
{
    struct span fields = run->fields;
    const char *path = frame_field_next(&fields, FIELD_ARGUMENT) ?: ".";
    switch_user_for_files(JOB_USER);
    if (!file_listing_send(&init->worker, path))
        session_files_fail(init, run, "stat", path, errno);
    switch_user_for_files(0);
}

static void keep_first(struct names *names, size_t count)
{
    if (names->count)
        qsort((void *)names->items, names->count, sizeof *names->items, strings_compare_items);
    while (names->count > count)
        free(names->items[--names->count]);
}

static void names_free(struct names *names)
{
    while (names->count)
        free(names->items[--names->count]);
    free((void *)names->items);
}

static void add_name(struct names *names, const char *name)
{
    if (names->count == names->allocated) {
        names->allocated = 2 * names->allocated + 16;
        names->items =
            (char **)must_realloc((void *)names->items, names->allocated * sizeof *names->items);
    }
    names->items[names->count++] = must_strdup(name);
}

/* The folder's path has `len` bytes, with its slash. */
static bool fits(size_t len, const char *name)
{
    return len + strlen(name) <= MAX_STEP_PATH;
}

static const char *next_name(struct listing *listing, DIR *dir)
{
    if (++listing->names_read > MAX_NAMES_READ)
        listing->is_full = true;
    return listing->is_full ? NULL : folder_next_name(dir);
}

static bool has_name_too_long(struct listing *listing, DIR *dir, size_t len)
{
    if (len + NAME_MAX <= MAX_STEP_PATH)
        return false;
    const char *name = next_name(listing, dir);
    while (name && fits(len, name))
        name = next_name(listing, dir);
    rewinddir(dir);
    return name;
}

/* In order, and one more than there is room for, however large the folder. */
static struct names read_names(struct listing *listing, DIR *dir, size_t len, const char *after)
{
    struct names names = {0};
    size_t wanted = MAX_OUTPUT_FILES - listing->sent + 1;
    for (const char *name = next_name(listing, dir); name; name = next_name(listing, dir)) {
        if (strcmp(name, after) > 0 && fits(len, name))
            add_name(&names, name);
        if (names.count == 2 * wanted)
            keep_first(&names, wanted);
    }
    keep_first(&names, wanted);
    return names;
}

static DIR *open_subfolder(DIR *dir, const char *name)
{
    struct stat status;
    AUTO_FD int handle = safe_open_handle(dirfd(dir), name, O_NOFOLLOW | O_DIRECTORY, &status);
    return handle < 0 ? NULL : folder_list(handle, ".");
}

/* Returns where the name ends. */
static size_t set_name(struct listing *listing, size_t len, const char *name)
{
    text_format(listing->path + len, sizeof listing->path - len, "%s", name);
    return strlen(listing->path);
}

static void walk(struct listing *listing, DIR *dir, size_t end, uint64_t depth, const char *after);

static void visit(struct listing *listing, DIR *dir, size_t len, const char *name, uint64_t depth)
{
    struct stat status;
    if (listing->sent == MAX_OUTPUT_FILES || listing->names_held > MAX_NAMES_HELD) {
        listing->is_full = true;
        return;
    }
    if (fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return; /* It has gone meanwhile. */
    size_t end = set_name(listing, len, name);
    struct file_header header = header_of(&status);
    bool enters = S_ISDIR(status.st_mode) && depth > 1;
    AUTO_DIR DIR *inner = enters ? open_subfolder(dir, name) : NULL;
    header.is_incomplete = enters && (!inner || has_name_too_long(listing, inner, end + 1));
    if (listing->is_full)
        return;
    send_entry(listing->worker, header, dirfd(dir), name, listing->path);
    listing->sent++;
    if (inner)
        walk(listing, inner, end, depth - 1, "");
}

/* The folder's path ends at `end`, which is 0 for WORK_FOLDER. `after` is relative to it. The bound
 * on a path bounds this recursion. */
static void walk(struct listing *listing, DIR *dir, size_t end, uint64_t depth, const char *after)
{
    size_t len = end ? end + 1 : 0;
    if (len >= MAX_STEP_PATH)
        return;
    listing->path[end] = '/';
    char begun[NAME_MAX + 1];
    const char *rest = strchrnul(after, '/');
    text_format(begun, sizeof begun, "%.*s", (int)(rest - after), after);
    AUTO_DIR DIR *inner = *begun && depth > 1 ? open_subfolder(dir, begun) : NULL;
    if (inner)
        walk(listing, inner, set_name(listing, len, begun), depth - 1, rest + (*rest == '/'));

    struct names names = read_names(listing, dir, len, begun);
    listing->names_held += names.count;
    for (size_t i = 0; i < names.count && !listing->is_full; i++)
        visit(listing, dir, len, names.items[i], depth);
    listing->names_held -= names.count;
    names_free(&names);
}

static bool list_folder(struct init *init, struct run *run, int handle, const char *path,
                        const char *after)
{
    struct listing listing = {.worker = &init->worker};
    size_t end = strcmp(path, ".") == 0 ? 0 : set_name(&listing, 0, path);
    AUTO_DIR DIR *dir = folder_list(handle, ".");
    if (!dir)
        return false;
    bool has_gaps = has_name_too_long(&listing, dir, end + 1);
    walk(&listing, dir, end, run->request.depth, after);
    if (listing.is_full || has_gaps)
        run->report.flags |= RUN_FILES_CUT;
    errno = FILE_HAS_TOO_MANY_NAMES;
    return listing.sent || !listing.is_full;
}

void file_listing_list(struct init *init, struct run *run)
{
    struct span fields = run->fields;
    const char *path = frame_field_next(&fields, FIELD_ARGUMENT) ?: ".";
    const char *after = frame_field_next(&fields, FIELD_ARGUMENT) ?: "";
    struct stat status;
    switch_user_for_files(JOB_USER);
    AUTO_FD int handle = safe_open_handle(AT_FDCWD, path, 0, &status);
    if (handle >= 0 && !S_ISDIR(status.st_mode))
        send_entry(&init->worker, header_of(&status), handle, "", path);
    else if (handle < 0 || !list_folder(init, run, handle, path, after))
        session_files_fail(init, run, "list", path, errno);
    switch_user_for_files(0);
}
