/* The fork server's loop. sandq_launcher/server.py has the same for an image without ctypes.
 *
 * Each fork makes all of the server's pages read-only, so that it pays a fault for each one that it
 * then writes to. In C those are a few, and none of them splits a huge page of the heap. It also
 * means that no loaded module's Python code runs in the server once jobs have begun. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/layout.h"
#include "guest/python/python_api.h"

/* A spare gets stdin, stdout, stderr and a control socket of its own. */
enum { CONTROL_FD = 3, SPARE_FDS = 4 };

/* False once init has gone. */
static bool receive_fds(int fds[SPARE_FDS])
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(SPARE_FDS * sizeof(int))];
    } control = {0};
    char byte = 0;
    struct msghdr message = {
        .msg_iov = &(struct iovec){.iov_base = &byte, .iov_len = 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    while (recvmsg(CONTROL_FD, &message, 0) < 0)
        if (errno != EINTR)
            return false;
    memcpy(fds, control.bytes + CMSG_LEN(0), SPARE_FDS * sizeof(int));
    return control.header.cmsg_len == CMSG_LEN(SPARE_FDS * sizeof(int));
}

/* When memory runs out, the job should lose to the server, which reports its usage. If this fails,
 * it still loses to init. */
static bool become_first_victim(int proc)
{
    static const char highest[] = "1000";
    int score = openat(proc, "self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    bool ok = write(score, highest, strlen(highest)) > 0;
    close(score);
    return ok;
}

static void become_spare(const int fds[SPARE_FDS], int proc)
{
    for (int target = 0; target < SPARE_FDS; target++)
        if (dup2(fds[target], target) < 0 || close(fds[target]) != 0)
            _exit(1);
    if (setsid() < 0 || setresuid(JOB_USER, JOB_USER, JOB_USER) != 0)
        _exit(1);
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    become_first_victim(proc);
    close(proc);
}

static bool report_exit(pid_t spare)
{
    int status = 0;
    struct rusage usage;
    while (wait4(spare, &status, 0, &usage) < 0)
        if (errno != EINTR)
            return false;
    char text[48];
    int len = snprintf(text, sizeof text, "%d %ld", status, usage.ru_maxrss);
    return write(CONTROL_FD, text, (size_t)len) == len;
}

/* Returns in each child, once it has the job's descriptors and identity. */
void sandq_serve(void);
void sandq_serve(void)
{
    /* Looked up once, since a path through the image's root can be slow. */
    int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* Once serves every child, since the server never goes back to the interpreter. */
    PyOS_BeforeFork();
    bool ok = write(CONTROL_FD, "R", 1) == 1;
    for (int fds[SPARE_FDS]; ok && receive_fds(fds);) {
        pid_t spare = fork();
        if (spare == 0) {
            PyOS_AfterFork_Child();
            become_spare(fds, proc);
            return;
        }
        for (int i = 0; i < SPARE_FDS; i++)
            close(fds[i]);
        ok = spare > 0 && report_exit(spare);
    }
    _exit(ok ? 0 : 1);
}
