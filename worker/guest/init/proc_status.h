/* Reads a process's state and relations from /proc. */
#pragma once

#include <sys/types.h>

#include "common/base.h"

struct proc_status {
    pid_t pid, parent, group, session;
    pid_t foreground_group; /* Of its terminal. Not above 0 if it has none. */
    bool is_stopped, is_dead;
};

/* False if it has gone. */
MUST_CHECK bool proc_status_read(pid_t pid, struct proc_status *status);
/* Of its main thread, and of the children that it has reaped. 0 if it has gone. */
int64_t proc_status_cpu_us(pid_t pid);
