#include "guest/init/server_checks.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest/init/proc.h"
#include "guest/init/process.h"
#include "guest/init/switch_user.h"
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

/* Memory that is shared but read-only is harmless if it is a file's that no job can write. */
static bool has_only_private_memory(pid_t spare)
{
    char path[32];
    text_format(path, sizeof path, "/proc/%d/maps", spare);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return false;
    bool ok = true;
    for (char row[PATH_MAX + 128]; ok && fgets(row, sizeof row, maps);) {
        char access[5] = "";
        ok = sscanf(row, "%*s %4s", access) == 1 &&
             (access[3] == 'p' || (access[1] != 'w' && !strstr(row, " (deleted)\n")));
    }
    fclose(maps);
    return ok;
}

/* Even a file that is open for reading has a position, which a fork shares. */
static bool has_only_own_fds(pid_t spare)
{
    AUTO_PROC_LIST struct proc_list fds = proc_list_fds(spare);
    while (proc_list_next(&fds)) {
        char name[16];
        char target[PATH_MAX] = "";
        text_format(name, sizeof name, "%d", fds.id);
        /* A spare lists its folder as it warms up, and may have closed it since. */
        if (fds.id >= PROCESS_FDS &&
            readlinkat(dirfd(fds.folder), name, target, sizeof target - 1) > 0 &&
            strcmp(target, WORK_FOLDER) != 0)
            return false;
    }
    return fds.folder != NULL;
}

bool server_shares_nothing(pid_t server)
{
    bool ok = true;
    switch_user_for_files(JOB_USER);
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    while (ok && proc_list_next(&processes))
        if (processes.id != server)
            ok = has_only_private_memory(processes.id) && has_only_own_fds(processes.id);
    switch_user_for_files(0);
    return ok;
}

struct server_scheduling server_read_scheduling(pid_t server)
{
    /* Where the kernel cannot read one of these, it cannot set it either. */
    struct server_scheduling scheduling = {0};
    syscall(SYS_sched_getattr, server, scheduling.attributes, sizeof scheduling.attributes, 0);
    sched_getaffinity(server, sizeof scheduling.cpus, &scheduling.cpus);
    return scheduling;
}
