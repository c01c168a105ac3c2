#include "guest/init/server_checks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest/layout.h"

bool server_is_confined(pid_t server)
{
    char path[32];
    char status[4096] = "";
    struct stat file;
    text_format(path, sizeof path, "/proc/%d/status", server);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &file) != 0 || read(fd, status, sizeof status - 1) <= 0)
        return false;
    char users[64];
    char groups[64];
    text_format(users, sizeof users, "\nUid:\t%d\t%d\t%d\t", SERVER_USER, JOB_USER, SERVER_USER);
    text_format(groups, sizeof groups, "\nGid:\t%d\t%d\t%d\t", JOB_USER, JOB_USER, JOB_USER);
    /* Its files in /proc are root's only while it is not dumpable. */
    return file.st_uid == 0 && strstr(status, users) && strstr(status, groups) &&
           strstr(status, "\nCapPrm:\t0000000000000000\n") && strstr(status, "\nThreads:\t1\n");
}

struct server_scheduling server_read_scheduling(pid_t server)
{
    /* Where the kernel cannot read one of these, it cannot set it either. */
    struct server_scheduling scheduling = {0};
    syscall(SYS_sched_getattr, server, scheduling.attributes, sizeof scheduling.attributes, 0);
    sched_getaffinity(server, sizeof scheduling.cpus, &scheduling.cpus);
    return scheduling;
}
