#include "guest/init/run.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/layout.h"

enum { KILL_AGAIN_MS = 100 };

struct run {
    struct init *init;
    const struct run_request *request;
    struct run_report *report;
    struct process process;
    uid_t user;
    struct span stdin_left;
    struct buf tails[2];
    int64_t deadline_ms;
    bool ended;
};

static void feed_stdin(struct run *run)
{
    struct span *left = &run->stdin_left;
    int *fd = &run->process.fds[STDIN_FILENO];
    ssize_t wrote = left->len ? write(*fd, left->data, left->len) : 0;
    if (wrote > 0)
        *left = (struct span){left->data + wrote, left->len - (size_t)wrote};
    if (left->len == 0 || (wrote < 0 && errno != EAGAIN))
        fd_release(fd);
}

static enum frame_type stream_frame(int stream)
{
    return stream == 0 ? FRAME_STDOUT : FRAME_STDERR;
}

/* Past the forwarded part, output is dropped here, where the job pays for the work, and not in
 * the engine or the worker. Returns whether it read anything. */
static bool read_stream(struct run *run, int stream)
{
    static char chunk[FRAME_CHUNK];
    int *fd = &run->process.fds[STDOUT_FILENO + stream];
    ssize_t got = read(*fd, chunk, sizeof chunk);
    if (got == 0)
        fd_release(fd);
    if (got <= 0)
        return false;

    uint64_t *total = &run->report->stream_bytes[stream];
    size_t room = run->request->forward_bytes - MIN(*total, run->request->forward_bytes);
    size_t forwarded = MIN((size_t)got, room);
    link_send_chunks(&run->init->link, stream_frame(stream), (struct span){chunk, forwarded});
    buf_add_rolling(&run->tails[stream], (struct span){chunk + forwarded, (size_t)got - forwarded});
    *total += (uint64_t)got;
    return true;
}

static void finish_stream(struct run *run, int stream)
{
    while (read_stream(run, stream))
        ;
    struct buf *tail = &run->tails[stream];
    link_send_chunks(&run->init->link, stream_frame(stream), buf_span(tail));
    buf_free(tail);
}

static void reap_children(struct run *run)
{
    struct signalfd_siginfo ignored;
    if (read(run->init->child_exits, &ignored, sizeof ignored) < 0)
        return;
    int status = 0;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        if (pid == run->process.pid) {
            run->report->wait_status = (uint64_t)status;
            run->report->memory_peak_kb = (uint64_t)usage.ru_maxrss;
            run->ended = true;
        }
    }
}

static void hear_fork_server(struct run *run)
{
    /* A job cannot signal the server, so only the kernel's memory killer ends it. */
    if (!launcher_read_exit(&run->init->launcher, run->report))
        run->report->wait_status = SIGKILL;
    run->ended = true;
}

static void stop(struct run *run, enum run_flag why)
{
    if (!(run->report->flags & (RUN_TIMED_OUT | RUN_KILLED)))
        run->report->flags |= why;
    process_kill_all(run->user);
    run->deadline_ms = clock_ms() + KILL_AGAIN_MS;
}

static void obey_worker(struct run *run)
{
    for (struct frame frame; link_take(&run->init->link, &frame);)
        if (frame.type == FRAME_KILL)
            stop(run, RUN_KILLED);
}

static void wait_for_events(struct run *run)
{
    struct link *link = &run->init->link;
    const int *fds = run->process.fds;
    int server = run->process.pid ? -1 : run->init->launcher.server.fds[CONTROL_FD];
    enum { IN, OUT, ERR, WORKER, CHILDREN, SERVER };
    struct pollfd watched[] = {
        [IN] = {.fd = fds[STDIN_FILENO], .events = POLLOUT},
        [OUT] = {.fd = fds[STDOUT_FILENO], .events = POLLIN},
        [ERR] = {.fd = fds[STDERR_FILENO], .events = POLLIN},
        [WORKER] = {.fd = STDIN_FILENO, .events = POLLIN},
        [CHILDREN] = {.fd = run->init->child_exits, .events = POLLIN},
        [SERVER] = {.fd = server, .events = POLLIN},
    };
    int64_t wake_ms = link->out.len ? MIN(link->flush_by_ms, run->deadline_ms) : run->deadline_ms;
    poll(watched, ARRAY_LEN(watched), clock_left_ms(wake_ms));

    if (watched[IN].revents)
        feed_stdin(run);
    for (int stream = 0; stream < 2; stream++)
        if (watched[OUT + stream].revents)
            read_stream(run, stream);
    if (watched[WORKER].revents)
        link_read(link);
    if (watched[CHILDREN].revents)
        reap_children(run);
    if (watched[SERVER].revents)
        hear_fork_server(run);
}

static void supervise(struct run *run)
{
    struct link *link = &run->init->link;
    feed_stdin(run);
    while (!run->ended && !link->closed) {
        obey_worker(run);
        int64_t now_ms = clock_ms();
        if (now_ms >= run->deadline_ms)
            stop(run, RUN_TIMED_OUT);
        if (now_ms >= link->flush_by_ms)
            link_flush(link);
        wait_for_events(run);
    }
}

static bool start(struct run *run, struct span fields, struct error *err)
{
    struct launcher *launcher = &run->init->launcher;
    if (run->request->kind == RUN_COLD_LAUNCHER && !launcher_prepare_cold(launcher, fields, err))
        return false;
    if (run->request->kind == RUN_COLD_LAUNCHER || run->request->kind == RUN_LAUNCHER)
        return launcher_hand_over(launcher, fields, &run->process, err);
    struct command command = {.fields = fields, .user = run->user};
    return process_start(&run->process, &command, err);
}

bool run_program(struct init *init, const struct run_request *request, struct span fields,
                 struct run_report *report, struct error *err)
{
    bool compiles = request->kind == RUN_COMPILER;
    uint64_t cpu_before_us = cgroup_cpu_us(&init->cgroup);
    int64_t started_us = clock_us();
    struct run run = {
        .init = init,
        .request = request,
        .report = report,
        .user = compiles ? BUILD_USER : JOB_USER,
        .stdin_left = compiles ? (struct span){0} : buf_span(&init->stage.stdin_bytes),
        .tails = {{.max = 2 * request->tail_bytes}, {.max = 2 * request->tail_bytes}},
        .deadline_ms = started_us / 1000 + 1 + (int64_t)request->timeout_ms,
    };
    if (!start(&run, fields, err))
        return false;
    supervise(&run);
    report->wall_us = (uint64_t)(clock_us() - started_us);
    if (init->link.closed)
        return error_set(err, ERR_SYSTEM, "the worker has gone");
    if (!process_end_all(run.user, launcher_pid(&init->launcher)))
        return error_set(err, ERR_SYSTEM, "some of the job's processes did not end");

    finish_stream(&run, 0);
    finish_stream(&run, 1);
    process_close_fds(run.process.fds);
    report->cpu_us = cgroup_cpu_us(&init->cgroup) - cpu_before_us;
    if (cgroup_oom_kills(&init->cgroup) > 0)
        report->flags |= RUN_OUT_OF_MEMORY;
    return true;
}
