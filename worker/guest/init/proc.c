#include "guest/init/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base.h"

/* The next number in a folder of /proc, but for init's own; 0 at the end. */
static long next_id(DIR *folder)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long id = strtol(entry->d_name, NULL, 10);
        if (id > 1)
            return id;
    }
    return 0;
}

/* The state follows the thread's name, which may itself hold a parenthesis. */
static bool is_runnable(DIR *threads, long id)
{
    char text[128];
    text_format(text, sizeof text, "%ld/stat", id);
    AUTO_FD int fd = openat(dirfd(threads), text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAX(got, 0)] = '\0';
    const char *end_of_name = strrchr(text, ')');
    return end_of_name && starts_with(end_of_name, ") R");
}

static unsigned count_in_process(long pid, double enough)
{
    char path[48];
    text_format(path, sizeof path, "/proc/%ld/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return 0;
    unsigned count = 0;
    for (long id; count < enough && (id = next_id(threads));)
        count += is_runnable(threads, id);
    closedir(threads);
    return count;
}

unsigned threads_count_runnable(double enough)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    unsigned count = 0;
    for (long pid; count < enough && (pid = next_id(processes));)
        count += count_in_process(pid, enough - count);
    closedir(processes);
    return count;
}
