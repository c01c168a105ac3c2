#include "guest/init/program.h"

#include <endian.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/init/supervisor.h"
#include "guest/layout.h"

/* Returns whether the program's own process was among them. */
static bool reap_children(pid_t program, struct run_report *report)
{
    bool ended = false;
    int status = 0;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        if (pid == program) {
            report->wait_status = (uint64_t)status;
            report->memory_peak_kb = (uint64_t)usage.ru_maxrss;
            ended = true;
        }
    }
    return ended;
}

static void supervise(struct watch *watch, uid_t user)
{
    const struct launcher_state *launcher = &watch->init->launcher;
    struct run_report *report = &watch->run->report;
    pid_t pid = watch->process->pid;
    /* A spare may have died while an inspection's wait took the signal. */
    for (bool ended = pid && reap_children(pid, report); !ended && !watch->init->link.closed;) {
        unsigned events = watch_wait(watch, pid ? -1 : launcher->server.fds[CONTROL_FD]);
        if (events & WATCH_STOP)
            process_kill_all(user);
        ended = (events & WATCH_OTHER) || ((events & WATCH_CHILD) && reap_children(pid, report));
        /* A job cannot signal the fork server, so only the kernel's memory killer ends it. */
        if ((events & WATCH_OTHER) && !launcher_read_exit(launcher, report))
            report->wait_status = SIGKILL;
    }
    watch_stop_clock(watch);
}

static bool start(struct watch *watch, uid_t user, struct error *err)
{
    struct launcher_state *launcher = &watch->init->launcher;
    struct span fields = watch->run->fields;
    uint64_t kind = watch->run->request.kind;
    if (kind == RUN_COLD_LAUNCHER && !launcher_prepare_cold(launcher, fields, err))
        return false;
    if (kind == RUN_COLD_LAUNCHER || kind == RUN_LAUNCHER)
        return launcher_hand_over(launcher, fields, watch->process, err);
    struct process_options command = {
        .fields = fields,
        .user = user,
        .stdin_file = watch->init->input.has_stdin_file ? STDIN_FILE : NULL,
    };
    return process_start(watch->process, &command, err);
}

bool run_program(struct init *init, struct run *run, struct error *err)
{
    uint64_t kind = run->request.kind;
    uid_t user = kind == RUN_COMPILER || kind == RUN_INSTALLER ? BUILD_USER : JOB_USER;
    struct process process = NO_PROCESS;
    struct watch watch = watch_begin(init, run, &process);
    if (kind != RUN_COMPILER)
        watch.stdin_left = buf_span(&init->input.stdin_bytes);
    if (!start(&watch, user, err))
        return false;
    if (watch.stdin_left.len == 0)
        fd_release(&process.fds[STDIN_FILENO]);
    supervise(&watch, user);
    if (init->link.closed)
        return error_set(err, ERR_SYSTEM, "the worker has gone");
    if (!process_end_all(user, launcher_pid(&init->launcher)))
        return error_set(err, ERR_SYSTEM, "some of the job's processes did not end");
    watch_end(&watch, true);
    process_close_fds(process.fds);
    if (cgroup_oom_kills(&init->cgroup) > 0 || access(OUT_OF_MEMORY_MARK, F_OK) == 0)
        run->report.flags |= RUN_OUT_OF_MEMORY;
    return true;
}

/* The answer is a length, then that many bytes. */
static bool has_whole_answer(const struct buf *answer)
{
    uint32_t len = 0;
    if (answer->len >= sizeof len)
        memcpy(&len, answer->data, sizeof len);
    return answer->len == sizeof len + le32toh(len);
}

static bool await_answer(struct watch *watch, int control, struct buf *answer)
{
    while (!has_whole_answer(answer)) {
        unsigned events = watch_wait(watch, control);
        if ((events & WATCH_STOP) || watch->init->link.closed)
            return false;
        if (!(events & WATCH_OTHER))
            continue;
        char *room = buf_reserve(answer, FRAME_CHUNK);
        ssize_t got = room ? read(control, room, FRAME_CHUNK) : 0;
        if (got <= 0)
            return false;
        buf_commit(answer, (size_t)got);
    }
    return true;
}

void run_inspector(struct init *init, struct run *run)
{
    int control = init->launcher.spare.fds[CONTROL_FD];
    /* The spare's streams are left alone, for the run. */
    struct process nothing = NO_PROCESS;
    struct watch watch = watch_begin(init, run, &nothing);
    AUTO_BUF struct buf answer = {.max = MAX_FACTS_BYTES};
    if (launcher_send_request(control, run->fields) && await_answer(&watch, control, &answer)) {
        struct span facts = {buf_text(&answer) + sizeof(uint32_t), answer.len - sizeof(uint32_t)};
        struct file_header header = {.kind = FILE_FACTS, .size = facts.len};
        link_send(&init->link, FRAME_FILE, SPAN_OF_STRUCT(header), (struct span){0});
        link_send_chunks(&init->link, FRAME_DATA, facts);
    } else {
        run->report.wait_status = SIGKILL;
    }
    watch_end(&watch, false);
    if (cgroup_oom_kills(&init->cgroup) > 0)
        run->report.flags |= RUN_OUT_OF_MEMORY;
}
