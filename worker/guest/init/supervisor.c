#include "guest/init/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/proc.h"
#include "guest/init/watches.h"
#include "guest/layout.h"

enum { STOP_AGAIN_US = 200000, USER_SWITCH_TIMEOUT_MS = 2000, USER_SWITCH_POLL_US = 500 };
enum { SMALL_READ_BYTES = 1024, SMALL_READS_BEFORE_PAUSES = 16, PAUSE_AFTER_SMALL_READ_US = 250 };

struct supervisor supervisor_begin(struct init *init, struct run *run, struct process *process)
{
    return (struct supervisor){
        .init = init,
        .run = run,
        .process = process,
        .stdin_stream = stdin_stream_create(&init->worker, &process->fds[STDIN_FILENO]),
        .peer.role = (enum peer_role)run->request.peer,
        .output = output_streams_begin(&init->worker, run, process),
        .timer = time_limit_start(init, &run->request),
    };
}

static bool has_stdin_to_feed(const struct supervisor *supervisor)
{
    return !supervisor->run->request.streams_stdin ||
           stdin_stream_has_backlog(&supervisor->stdin_stream);
}

static void feed_stdin(struct supervisor *supervisor)
{
    if (supervisor->run->request.streams_stdin) {
        stdin_stream_write(&supervisor->stdin_stream);
        return;
    }
    struct span *left = &supervisor->stdin_left;
    int *fd = &supervisor->process->fds[STDIN_FILENO];
    ssize_t wrote = left->len ? write(*fd, left->data, left->len) : 0;
    if (wrote > 0)
        *left = (struct span){left->data + wrote, left->len - (size_t)wrote};
    if (left->len == 0 || (wrote < 0 && errno != EAGAIN))
        fd_release(fd);
}

/* Waking init for each line would cost a program more than writing it does. */
static void read_stream(struct supervisor *supervisor, int stream)
{
    int64_t began_us = clock_us();
    if (output_streams_read(&supervisor->output, stream) < SMALL_READ_BYTES &&
        ++supervisor->small_reads > SMALL_READS_BEFORE_PAUSES)
        supervisor->read_at_us = clock_us() + PAUSE_AFTER_SMALL_READ_US;
    if (stream != 0)
        return;
    if (supervisor->run->request.streams_stdin)
        frame_stream_flush(&supervisor->init->worker);
    peer_note_output(&supervisor->peer);
    supervisor->sending_us += clock_us() - began_us;
}

/* Someone waits for the answer, so it must meet no pause. */
static void take_stdin(struct supervisor *supervisor, struct span bytes)
{
    stdin_stream_add(&supervisor->stdin_stream, bytes);
    peer_note_input(&supervisor->peer);
    supervisor->small_reads = 0;
    supervisor->read_at_us = 0;
}

/* A process that was just forked is still root's, and a signal to the job's user would miss it.
 * Root can signal it only until then. */
static void await_user_switch(pid_t pid)
{
    int64_t deadline_ms = clock_ms() + USER_SWITCH_TIMEOUT_MS;
    while (pid > 0 && kill(pid, 0) == 0 && clock_ms() < deadline_ms)
        usleep(USER_SWITCH_POLL_US);
}

static void send_signal(const struct supervisor *supervisor, struct frame *frame)
{
    uint64_t number = 0;
    if (!frame_take_struct(frame, &number, sizeof number))
        return;
    await_user_switch(supervisor->process->pid);
    process_signal_all(JOB_USER, (int)number);
}

static bool has_room_for_stdout(const struct supervisor *supervisor)
{
    return !supervisor->peer.role ||
           peer_has_room(&supervisor->peer, supervisor->run->report.stream_bytes[0]);
}

static struct pollfd watch_stdin(const struct supervisor *supervisor)
{
    int fd = has_stdin_to_feed(supervisor) ? supervisor->process->fds[STDIN_FILENO] : -1;
    return (struct pollfd){.fd = fd, .events = POLLOUT};
}

static struct pollfd watch_stdout(const struct supervisor *supervisor)
{
    int fd = has_room_for_stdout(supervisor) ? supervisor->process->fds[STDOUT_FILENO] : -1;
    return (struct pollfd){.fd = fd, .events = POLLIN};
}

static unsigned stop(struct supervisor *supervisor, uint64_t flags)
{
    if (!supervisor->stop_again_us)
        supervisor->run->report.flags |= flags;
    supervisor->stop_again_us = clock_us() + STOP_AGAIN_US;
    return SUPERVISOR_STOP;
}

static unsigned handle_frames(struct supervisor *supervisor)
{
    unsigned events = 0;
    for (struct frame frame; frame_stream_take(&supervisor->init->worker, &frame);)
        if (frame.type == FRAME_KILL)
            events = stop(supervisor, RUN_KILLED);
        else if (frame_is_for_tunnel(&frame))
            tunnel_take(&supervisor->init->proxy.tunnel, &frame);
        else if (frame.type == FRAME_STDIN)
            take_stdin(supervisor, frame.payload);
        else if (frame.type == FRAME_SIGNAL)
            send_signal(supervisor, &frame);
        else
            peer_take_frame(&supervisor->peer, &frame);
    return events;
}

static struct timespec time_to_wait(const struct supervisor *supervisor, int64_t now_us)
{
    const struct frame_stream *worker = &supervisor->init->worker;
    int64_t wake_us = supervisor->stop_again_us ?: supervisor->timer.sample_at_us;
    if (worker->out.len)
        wake_us = MIN(wake_us, worker->flush_by_ms * 1000);
    if (now_us < supervisor->read_at_us)
        wake_us = MIN(wake_us, supervisor->read_at_us);
    int64_t left_us = MAX(wake_us - now_us, 0);
    return (struct timespec){.tv_sec = left_us / 1000000, .tv_nsec = left_us % 1000000 * 1000};
}

static unsigned poll_once(struct supervisor *supervisor, int other_fd)
{
    struct init *init = supervisor->init;
    const int *fds = supervisor->process->fds;
    int64_t now_us = clock_us();
    int writes = supervisor->output.order.signals;
    bool reads = now_us >= supervisor->read_at_us && writes < 0;
    enum { IN, OUT, ERR, WRITES, WORKER, CHILDREN, OTHER, WATCHES, PROXY };
    struct pollfd watched[PROXY + PROXY_WATCHED] = {
        [IN] = watch_stdin(supervisor),
        [OUT] = reads ? watch_stdout(supervisor) : (struct pollfd){.fd = -1},
        [ERR] = {.fd = reads ? fds[STDERR_FILENO] : -1, .events = POLLIN},
        [WRITES] = {.fd = writes, .events = POLLIN},
        [WORKER] = {.fd = STDIN_FILENO, .events = POLLIN},
        [CHILDREN] = {.fd = init->child_exits, .events = POLLIN},
        [OTHER] = {.fd = other_fd, .events = POLLIN},
        [WATCHES] = {.fd = watches_fd(), .events = POLLIN},
    };
    struct timespec timeout = time_to_wait(supervisor, now_us);
    ppoll(watched, PROXY + proxy_watch(&init->proxy, watched + PROXY), &timeout, NULL);

    if (watched[IN].revents)
        feed_stdin(supervisor);
    for (int stream = 0; stream < 2; stream++)
        if (watched[OUT + stream].revents)
            read_stream(supervisor, stream);
    if (watched[WRITES].revents)
        output_streams_read_in_order(&supervisor->output);
    if (watched[WORKER].revents)
        frame_stream_read(&init->worker);
    if (watched[WATCHES].revents)
        watches_serve();
    proxy_serve(&init->proxy, watched + PROXY);
    struct signalfd_siginfo ignored;
    unsigned events = 0;
    if (watched[CHILDREN].revents && read(init->child_exits, &ignored, sizeof ignored) > 0)
        events |= SUPERVISOR_CHILD;
    if (watched[OTHER].revents)
        events |= SUPERVISOR_OTHER;
    return events;
}

static bool has_bytes_to_pass_on(const struct supervisor *supervisor)
{
    struct pollfd watched[] = {watch_stdin(supervisor), watch_stdout(supervisor)};
    return poll(watched, ARRAY_LEN(watched), 0) > 0;
}

/* Tells the peer whether the program is idle, and returns whether it waits for the peer. */
static bool sample_peer(struct supervisor *supervisor, bool is_runnable)
{
    struct peer *peer = &supervisor->peer;
    struct frame_stream *worker = &supervisor->init->worker;
    struct run_clock *clock = &supervisor->timer.clock;
    bool is_asleep = !is_runnable && !has_bytes_to_pass_on(supervisor);
    /* The program must not pay for a checker's own sleep, however long. */
    bool is_own_sleep = is_asleep && peer->role == PEER_IS_PROGRAM && proc_job_ignores_streams();
    struct idle_report now = {
        .is_idle = is_asleep && !is_own_sleep,
        .stdout_closed = supervisor->process->fds[STDOUT_FILENO] < 0,
        .in = {supervisor->stdin_stream.received, supervisor->stdin_stream.acknowledged},
        .out = {supervisor->run->report.stream_bytes[0], peer->acknowledged},
    };
    struct peer_sample sample = peer_sample(peer, now, clock_us() - clock->sampled_us);
    clock->correction_us = peer->correction_us;
    if (sample.must_report) {
        frame_stream_send(worker, FRAME_IDLE, SPAN_OF_STRUCT(peer->own), (struct span){0});
        frame_stream_flush(worker);
    }
    return sample.is_waiting && !is_own_sleep;
}

/* How fast the worker takes a case's stdout depends on the load. Other output has no bound, so a
 * flood of it must use the run's time up. */
static bool is_waiting_on_streams(void *context, bool is_runnable)
{
    struct supervisor *supervisor = context;
    if (supervisor->peer.role)
        return sample_peer(supervisor, is_runnable);
    int64_t sending_us = supervisor->sending_us;
    supervisor->sending_us = 0;
    return supervisor->run->request.max_stdout_bytes &&
           2 * sending_us > clock_us() - supervisor->timer.clock.sampled_us;
}

static unsigned check_time(struct supervisor *supervisor)
{
    int64_t now_us = clock_us();
    if (supervisor->stop_again_us)
        return now_us >= supervisor->stop_again_us ? stop(supervisor, 0) : 0;
    if (now_us < supervisor->timer.sample_at_us)
        return 0;
    uint64_t flags = time_limit_sample(&supervisor->timer, is_waiting_on_streams, supervisor);
    output_streams_take_buffered(&supervisor->output);
    write_order_check(&supervisor->output.order);
    return flags ? stop(supervisor, flags) : 0;
}

static bool has_written_too_much(const struct run *run)
{
    uint64_t max_bytes = run->request.max_stdout_bytes;
    return max_bytes && run->report.stream_bytes[0] > max_bytes;
}

unsigned supervisor_wait(struct supervisor *supervisor, int other_fd)
{
    struct frame_stream *worker = &supervisor->init->worker;
    if (handle_frames(supervisor) || check_time(supervisor))
        return SUPERVISOR_STOP;
    if (!supervisor->stop_again_us && has_written_too_much(supervisor->run))
        return stop(supervisor, RUN_WROTE_TOO_MUCH);
    if (clock_ms() >= worker->flush_by_ms)
        frame_stream_flush(worker);
    return poll_once(supervisor, other_fd);
}

void supervisor_stop_clock(struct supervisor *supervisor)
{
    struct run_report *report = &supervisor->run->report;
    struct time_limit *timer = &supervisor->timer;
    /* Once it has been told to stop, the wait is the one by which that was decided. */
    report->wait_us =
        supervisor->stop_again_us ? (uint64_t)timer->clock.waited_us : time_limit_wait_us(timer);
    report->wall_us = (uint64_t)(clock_us() - timer->clock.started_us);
}

void supervisor_end(struct supervisor *supervisor, bool has_died)
{
    output_streams_end(&supervisor->output, has_died);
    stdin_stream_free(&supervisor->stdin_stream);
    /* Whether it ended before it could be stopped is chance, and must not decide. */
    if (has_written_too_much(supervisor->run))
        supervisor->run->report.flags |= RUN_WROTE_TOO_MUCH;
    time_limit_report_cpu(&supervisor->timer, &supervisor->run->report);
}
