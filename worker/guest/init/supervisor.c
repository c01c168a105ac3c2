#include "guest/init/supervisor.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"

enum { STOP_AGAIN_US = 200000 };
enum { SMALL_READ_BYTES = 1024, SMALL_READS_BEFORE_PAUSES = 16, PAUSE_AFTER_SMALL_READ_US = 250 };

struct watch watch_begin(struct init *init, struct run *run, struct process *process)
{
    return (struct watch){
        .init = init,
        .run = run,
        .process = process,
        .output = output_begin(&init->link, run, process),
        .timer = timer_start(init, &run->request),
    };
}

static void feed_stdin(struct watch *watch)
{
    struct span *left = &watch->stdin_left;
    int *fd = &watch->process->fds[STDIN_FILENO];
    ssize_t wrote = left->len ? write(*fd, left->data, left->len) : 0;
    if (wrote > 0)
        *left = (struct span){left->data + wrote, left->len - (size_t)wrote};
    if (left->len == 0 || (wrote < 0 && errno != EAGAIN))
        fd_release(fd);
}

/* Waking init for each line would cost a program more than writing it does. */
static void read_stream(struct watch *watch, int stream)
{
    if (output_read(&watch->output, stream) < SMALL_READ_BYTES &&
        ++watch->small_reads > SMALL_READS_BEFORE_PAUSES)
        watch->read_at_us = clock_us() + PAUSE_AFTER_SMALL_READ_US;
}

static unsigned stop(struct watch *watch, uint64_t flags)
{
    if (!watch->stop_again_us)
        watch->run->report.flags |= flags;
    watch->stop_again_us = clock_us() + STOP_AGAIN_US;
    return WATCH_STOP;
}

static unsigned obey_worker(struct watch *watch)
{
    unsigned events = 0;
    for (struct frame frame; link_take(&watch->init->link, &frame);)
        if (frame.type == FRAME_KILL)
            events = stop(watch, RUN_KILLED);
        else if (frame_is_for_tunnel(&frame))
            tunnel_take(&watch->init->proxy.tunnel, &frame);
    return events;
}

static struct timespec time_to_wait(const struct watch *watch, int64_t now_us)
{
    const struct link *link = &watch->init->link;
    int64_t wake_us = watch->stop_again_us ?: watch->timer.sample_at_us;
    if (link->out.len)
        wake_us = MIN(wake_us, link->flush_by_ms * 1000);
    if (now_us < watch->read_at_us)
        wake_us = MIN(wake_us, watch->read_at_us);
    int64_t left_us = MAX(wake_us - now_us, 0);
    return (struct timespec){.tv_sec = left_us / 1000000, .tv_nsec = left_us % 1000000 * 1000};
}

static unsigned poll_once(struct watch *watch, int other_fd)
{
    struct init *init = watch->init;
    const int *fds = watch->process->fds;
    int64_t now_us = clock_us();
    bool reads = now_us >= watch->read_at_us;
    enum { IN, OUT, ERR, WORKER, CHILDREN, OTHER, PROXY };
    struct pollfd watched[PROXY + PROXY_WATCHED] = {
        [IN] = {.fd = fds[STDIN_FILENO], .events = POLLOUT},
        [OUT] = {.fd = reads ? fds[STDOUT_FILENO] : -1, .events = POLLIN},
        [ERR] = {.fd = reads ? fds[STDERR_FILENO] : -1, .events = POLLIN},
        [WORKER] = {.fd = STDIN_FILENO, .events = POLLIN},
        [CHILDREN] = {.fd = init->child_exits, .events = POLLIN},
        [OTHER] = {.fd = other_fd, .events = POLLIN},
    };
    struct timespec timeout = time_to_wait(watch, now_us);
    ppoll(watched, PROXY + proxy_watch(&init->proxy, watched + PROXY), &timeout, NULL);

    if (watched[IN].revents)
        feed_stdin(watch);
    for (int stream = 0; stream < 2; stream++)
        if (watched[OUT + stream].revents)
            read_stream(watch, stream);
    if (watched[WORKER].revents)
        link_read(&init->link);
    proxy_serve(&init->proxy, watched + PROXY);
    struct signalfd_siginfo ignored;
    bool child = watched[CHILDREN].revents && read(init->child_exits, &ignored, sizeof ignored) > 0;
    return (child ? WATCH_CHILD : 0U) | (watched[OTHER].revents ? WATCH_OTHER : 0U);
}

static unsigned keep_time(struct watch *watch)
{
    int64_t now_us = clock_us();
    if (watch->stop_again_us)
        return now_us >= watch->stop_again_us ? stop(watch, 0) : 0;
    if (now_us < watch->timer.sample_at_us)
        return 0;
    uint64_t flags = timer_sample(&watch->timer);
    output_take_buffered(&watch->output);
    return flags ? stop(watch, flags) : 0;
}

unsigned watch_wait(struct watch *watch, int other_fd)
{
    struct link *link = &watch->init->link;
    if (obey_worker(watch) || keep_time(watch))
        return WATCH_STOP;
    if (clock_ms() >= link->flush_by_ms)
        link_flush(link);
    return poll_once(watch, other_fd);
}

void watch_stop_clock(struct watch *watch)
{
    struct run_report *report = &watch->run->report;
    struct timer *timer = &watch->timer;
    /* Once it has been told to stop, the wait is the one by which that was decided. */
    report->wait_us =
        watch->stop_again_us ? (uint64_t)timer->clock.waited_us : timer_wait_us(timer);
    report->wall_us = (uint64_t)(clock_us() - timer->clock.started_us);
}

void watch_end(struct watch *watch, bool has_died)
{
    output_end(&watch->output, has_died);
    watch->run->report.cpu_us = timer_cpu_us(&watch->timer);
}
