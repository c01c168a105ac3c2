#include "guest/init/job_control.h"

#include <signal.h>

#include "common/clock.h"
#include "guest/init/proc.h"
#include "guest/init/proc_status.h"
#include "guest/init/process.h"
#include "guest/layout.h"

enum { MOST_SHELLS = 128, STOP_TIMEOUT_MS = 200 };

/* Those that may be a shell with a command in the foreground, the oldest first. */
struct shells {
    pid_t pids[MOST_SHELLS];
    size_t count;
};

static bool may_be_shell(const struct proc_status *status)
{
    return status->foreground_group > 0 && status->group != status->foreground_group;
}

static void await_stop(pid_t pid, int64_t deadline_ms)
{
    struct proc_status status;
    while (proc_status_read(pid, &status) && !status.is_stopped && !status.is_dead &&
           clock_ms() < deadline_ms)
        clock_sleep_ms(1);
}

/* A shell stops before its commands. */
void job_control_stop_all(void)
{
    int64_t deadline_ms = clock_ms() + STOP_TIMEOUT_MS;
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    for (struct proc_status status; proc_list_next(&processes);) {
        if (!proc_status_read(processes.id, &status) || !may_be_shell(&status))
            continue;
        process_signal(JOB_USER, status.pid, SIGSTOP);
        await_stop(status.pid, deadline_ms);
    }
    process_signal_all(JOB_USER, SIGSTOP);
}

/* A shell continues after them. */
void job_control_continue_all(void)
{
    struct shells shells = {0};
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    for (struct proc_status status; proc_list_next(&processes);) {
        if (!proc_status_read(processes.id, &status) || status.foreground_group <= 0)
            continue;
        if (may_be_shell(&status) && shells.count < MOST_SHELLS)
            shells.pids[shells.count++] = status.pid;
        else
            process_signal(JOB_USER, status.pid, SIGCONT);
    }
    while (shells.count)
        process_signal(JOB_USER, shells.pids[--shells.count], SIGCONT);
    process_signal_all(JOB_USER, SIGCONT);
}
