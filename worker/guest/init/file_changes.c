#include "guest/init/file_changes.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/init/folders.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

enum { MAX_DEPTH = 128, ENTRIES_PER_POLL = 64 };

struct search {
    struct pollfd interrupt;
    size_t entries;
    uint64_t latest_ns;
};

/* No program can set this time, and a deletion changes that of the folder. */
static bool visit(struct search *search, int parent, const char *name, int depth)
{
    struct stat status;
    if (++search->entries % ENTRIES_PER_POLL == 0 && poll(&search->interrupt, 1, 0) > 0)
        return false;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return true;
    uint64_t ns = (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    search->latest_ns = MAX(search->latest_ns, ns);
    DIR *folder = S_ISDIR(status.st_mode) && depth < MAX_DEPTH ? folder_list(parent, name) : NULL;
    if (!folder)
        return true;
    bool whole = true;
    for (const struct dirent *entry; whole && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            whole = visit(search, dirfd(folder), entry->d_name, depth + 1);
    closedir(folder);
    return whole;
}

bool file_changes_find_latest(int interrupt_fd, uint64_t *latest_ns)
{
    static const enum folder folders[] = {FOLDER_WORK, FOLDER_HOME, FOLDER_TMP,
                                          FOLDER_SHARED_MEMORY};
    struct search search = {.interrupt = {.fd = interrupt_fd, .events = POLLIN}};
    bool whole = true;
    switch_user_temporarily(JOB_USER);
    for (size_t i = 0; whole && i < ARRAY_LEN(folders); i++)
        whole = visit(&search, folder_fd(folders[i]), ".", 0);
    switch_user_temporarily(0);
    if (whole)
        *latest_ns = search.latest_ns;
    return whole;
}
