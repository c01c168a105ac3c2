#include "guest/init/kernel.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/background.h"
#include "guest/init/proc.h"
#include "guest/init/safe_open.h"
#include "guest/init/supervisor.h"
#include "guest/init/switch_user.h"
#include "guest/stdout_buffer.h"

enum { INTERRUPT_GRACE_MS = 2000 };

struct turn {
    struct kernel_table *kernels;
    struct kernel *kernel;
    struct supervisor supervisor;
    long last_older_pid; /* The newest process when the turn began, or 0. */
    int64_t kill_at_ms;  /* 0 until it is interrupted. */
    struct buf answer;
    bool answered;
};

/* The number after the last `label` in a small file, or 0. */
static long read_number(const char *path, const char *label)
{
    char text[4096] = "";
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *last = NULL;
    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
        for (const char *at = strstr(text, label); at; at = strstr(at + 1, label))
            last = at;
    return last ? strtol(last + strlen(label), NULL, 10) : 0;
}

static bool descends_from_step(pid_t pid)
{
    struct proc_status status;
    return proc_status_read(pid, &status) && background_serial_of(&status);
}

/* What earlier turns left in the background lives on, and all that comes of a process.start. */
static void kill_this_turns_processes(const struct turn *turn)
{
    if (!turn->last_older_pid)
        return;
    AUTO_PROC_LIST struct proc_list processes = proc_list_processes();
    while (proc_list_next(&processes))
        if (processes.id > turn->last_older_pid && !kernels_have_pid(turn->kernels, processes.id) &&
            !descends_from_step(processes.id))
            process_signal(JOB_USER, processes.id, SIGKILL);
}

static void interrupt(struct turn *turn)
{
    turn->kill_at_ms = turn->kill_at_ms ?: clock_ms() + INTERRUPT_GRACE_MS;
    /* The signal first, so that the kernel does not go on when the command it waits for dies. */
    process_signal(JOB_USER, turn->kernel->process.pid,
                   clock_ms() < turn->kill_at_ms ? SIGINT : SIGKILL);
    kill_this_turns_processes(turn);
}

/* The program can write to the socket too, so anything but this turn's answer is dropped. */
static void read_answer(struct turn *turn)
{
    struct process *process = &turn->kernel->process;
    struct run_report *report = &turn->supervisor.run->report;
    char bytes[128];
    ssize_t got = read(process->fds[CONTROL_FD], bytes, sizeof bytes);
    if (got <= 0) {
        fd_release(&process->fds[CONTROL_FD]);
        return;
    }
    buf_add_rolling(&turn->answer, (struct span){bytes, (size_t)got});
    while (!turn->answered) {
        char *end = memchr(turn->answer.data, '\n', turn->answer.len);
        if (!end)
            break;
        char *rest = NULL;
        *end = '\0';
        turn->answered = strtoul(turn->answer.data, &rest, 10) == turn->kernel->turns;
        report->wait_status = W_EXITCODE(strtoul(rest, &rest, 10) & 0xFF, 0);
        if (turn->answered && strstr(rest, "compile"))
            report->flags |= RUN_NOT_COMPILED;
        buf_drop_front(&turn->answer, (size_t)(end - turn->answer.data) + 1);
    }
}

static bool check_folder_in_work(struct span fields, struct error *err)
{
    const char *path = frame_field_next(&fields, FIELD_FOLDER);
    if (!path)
        return true;
    switch_user_for_files(JOB_USER);
    AUTO_FD int folder = safe_open_folder(path, OPEN_ONLY_IN_WORK);
    switch_user_for_files(0);
    return folder >= 0 || error_set(err, ERR_INVALID,
                                    "cwd: the policy inspects only the working folder, and %.300s "
                                    "is outside it; choose a folder inside",
                                    path);
}

static bool start(struct kernel *kernel, const struct run *run, struct error *err)
{
    struct process *process = &kernel->process;
    if (!process_check_folder(run->fields, err) ||
        (run->request.only_in_work && !check_folder_in_work(run->fields, err)))
        return false;
    char place[48];
    text_format(place, sizeof place, "%c" KERNEL_PLACE_VARIABLE "=%d", FIELD_VARIABLE,
                run->kernel_place);
    struct process_options options = {
        .fields = run->fields,
        .more_fields = {.data = place, .len = run->kernel_place ? strlen(place) + 1 : 0},
        .user = JOB_USER,
        .control_type = SOCK_STREAM,
    };
    kernel->can_save = run->request.kernel.can_save;
    process_close_fds(process->fds);
    if (!process_start(process, &options, err))
        return false;
    fd_release(&process->fds[STDIN_FILENO]);
    if (launcher_await_warm(process, err))
        return true;
    process_signal(JOB_USER, process->pid, SIGKILL);
    process->pid = 0;
    return false;
}

static void send_request(struct kernel *kernel, struct span fields)
{
    AUTO_BUF struct buf line = {.max = FRAME_CHUNK};
    buf_printf(&line, "%lu", ++kernel->turns);
    for (const char *option = frame_field_next(&fields, FIELD_OPTION); option;
         option = frame_field_next(&fields, FIELD_OPTION))
        buf_printf(&line, " %s", option);
    buf_add_text(&line, "\n");
    /* A kernel that cannot receive this never answers, and so meets the turn's clock. */
    send(kernel->process.fds[CONTROL_FD], line.data, line.len, MSG_DONTWAIT);
}

static void complete_report(const struct turn *turn)
{
    struct kernel *kernel = turn->kernel;
    struct run_report *report = &turn->supervisor.run->report;
    char status_file[32];
    text_format(status_file, sizeof status_file, "/proc/%d/status", kernel->process.pid);
    report->memory_peak_kb = (uint64_t)read_number(status_file, "VmHWM:");
    if (!turn->answered)
        report->wait_status = kernel->wait_status;
    if (turn->kill_at_ms)
        report->wait_status = SIGKILL;
    if (kernel->lost)
        report->flags |= RUN_STATE_LOST;
    kernel->lost = false;
}

int kernel_make_pipe(const char *path, int flags)
{
    unlink(path);
    if (mkfifo(path, 0) != 0 || chmod(path, 0666) != 0)
        return -1;
    return open(path, flags | O_NONBLOCK | O_CLOEXEC);
}

/* The supervisor closes its end when it has written all. Returns another, which keeps that. */
static int open_streamed_stdin(struct process *process)
{
    process->fds[STDIN_FILENO] = kernel_make_pipe(LOAD_PIPE, O_RDWR);
    return open(LOAD_PIPE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static struct kernel *find_or_start(struct kernel_table *kernels, struct run *run,
                                    struct error *err)
{
    struct kernel *kernel = kernels_find(kernels, run->request.kernel.id);
    if (!kernel) {
        error_format(err, ERR_SYSTEM, "there are too many interpreters");
        return NULL;
    }
    run->kernel_place = (int)(kernel - kernels->places);
    kernels_reap(kernels);
    kernels_make_latest(kernels, kernel);
    return kernel->process.pid || start(kernel, run, err) ? kernel : NULL;
}

bool kernel_run_turn(struct kernel_table *kernels, struct init *init, struct run *run,
                     struct error *err)
{
    struct kernel *kernel = find_or_start(kernels, run, err);
    if (!kernel)
        return false;
    struct process *process = &kernel->process;
    AUTO_FD int stdin_keeper = run->request.streams_stdin ? open_streamed_stdin(process) : -1;
    uint64_t oom_kills = cgroup_oom_kills(&init->cgroup);
    struct turn turn = {
        .kernels = kernels,
        .kernel = kernel,
        .supervisor = supervisor_begin(init, run, process),
        .last_older_pid = read_number("/proc/loadavg", " "),
        .answer.max = KIB,
    };
    send_request(kernel, run->fields);
    while (!turn.answered && process->pid && !init->worker.closed) {
        unsigned events = supervisor_wait(&turn.supervisor, process->fds[CONTROL_FD]);
        if (events & SUPERVISOR_STOP)
            interrupt(&turn);
        if (events & SUPERVISOR_OTHER)
            read_answer(&turn);
        if (events & SUPERVISOR_CHILD)
            kernels_reap(kernels);
    }
    buf_free(&turn.answer);
    fd_release(&process->fds[STDIN_FILENO]);
    if (stdin_keeper >= 0)
        unlink(LOAD_PIPE);
    supervisor_stop_clock(&turn.supervisor);
    supervisor_end(&turn.supervisor, !process->pid);
    complete_report(&turn);
    if (cgroup_oom_kills(&init->cgroup) > oom_kills)
        run->report.flags |= RUN_OUT_OF_MEMORY;
    return true;
}
