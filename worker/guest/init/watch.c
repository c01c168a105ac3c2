#include "guest/init/watch.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"

enum { STOP_AGAIN_MS = 200 };

struct watch watch_begin(struct init *init, struct errand *errand, struct process *process)
{
    const struct run_request *request = &errand->request;
    int64_t now_us = clock_us();
    return (struct watch){
        init,
        errand,
        process,
        .tails = {{.max = 2 * request->tail_bytes}, {.max = 2 * request->tail_bytes}},
        .started_us = now_us,
        .deadline_ms = now_us / 1000 + 1 + (int64_t)request->timeout_ms,
        .cpu_before_us = cgroup_cpu_us(&init->cgroup),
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

static enum frame_type stream_frame(int stream)
{
    return stream == 0 ? FRAME_STDOUT : FRAME_STDERR;
}

/* Past the forwarded part, output is dropped here, where the job pays for the work, and not in
 * the engine or the worker. Returns how much it read. */
static size_t read_stream(struct watch *watch, int stream)
{
    static char chunk[FRAME_CHUNK];
    int *fd = &watch->process->fds[STDOUT_FILENO + stream];
    ssize_t got = read(*fd, chunk, sizeof chunk);
    if (got == 0)
        fd_release(fd);
    if (got <= 0)
        return 0;
    uint64_t *total = &watch->errand->report.stream_bytes[stream];
    uint64_t wanted = watch->errand->request.forward_bytes;
    size_t forwarded = MIN((size_t)got, wanted - MIN(*total, wanted));
    link_send_chunks(&watch->init->link, stream_frame(stream), (struct span){chunk, forwarded});
    buf_add_rolling(&watch->tails[stream],
                    (struct span){chunk + forwarded, (size_t)got - forwarded});
    *total += (uint64_t)got;
    return (size_t)got;
}

static unsigned stop(struct watch *watch, enum run_flag why)
{
    uint64_t *flags = &watch->errand->report.flags;
    if (!(*flags & (RUN_TIMED_OUT | RUN_KILLED)))
        *flags |= why;
    watch->deadline_ms = clock_ms() + STOP_AGAIN_MS;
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

static unsigned poll_once(struct watch *watch, int other_fd)
{
    struct init *init = watch->init;
    struct link *link = &init->link;
    const int *fds = watch->process->fds;
    enum { IN, OUT, ERR, WORKER, CHILDREN, OTHER, PROXY };
    struct pollfd watched[PROXY + PROXY_WATCHED] = {
        [IN] = {.fd = fds[STDIN_FILENO], .events = POLLOUT},
        [OUT] = {.fd = fds[STDOUT_FILENO], .events = POLLIN},
        [ERR] = {.fd = fds[STDERR_FILENO], .events = POLLIN},
        [WORKER] = {.fd = STDIN_FILENO, .events = POLLIN},
        [CHILDREN] = {.fd = init->child_exits, .events = POLLIN},
        [OTHER] = {.fd = other_fd, .events = POLLIN},
    };
    int64_t wake_ms =
        link->out.len ? MIN(link->flush_by_ms, watch->deadline_ms) : watch->deadline_ms;
    poll(watched, PROXY + proxy_watch(&init->proxy, watched + PROXY), clock_left_ms(wake_ms));

    if (watched[IN].revents)
        feed_stdin(watch);
    for (int stream = 0; stream < 2; stream++)
        if (watched[OUT + stream].revents)
            read_stream(watch, stream);
    if (watched[WORKER].revents)
        link_read(link);
    proxy_serve(&init->proxy, watched + PROXY);
    struct signalfd_siginfo ignored;
    bool child = watched[CHILDREN].revents && read(init->child_exits, &ignored, sizeof ignored) > 0;
    return (child ? WATCH_CHILD : 0U) | (watched[OTHER].revents ? WATCH_OTHER : 0U);
}

unsigned watch_wait(struct watch *watch, int other_fd)
{
    struct link *link = &watch->init->link;
    int64_t now_ms = clock_ms();
    if (obey_worker(watch))
        return WATCH_STOP;
    if (now_ms >= watch->deadline_ms)
        return stop(watch, RUN_TIMED_OUT);
    if (now_ms >= link->flush_by_ms)
        link_flush(link);
    return poll_once(watch, other_fd);
}

/* Only what is there now, since a session's background process may write for ever. */
static void finish_stream(struct watch *watch, int stream)
{
    int waiting = 0;
    ioctl(watch->process->fds[STDOUT_FILENO + stream], FIONREAD, &waiting);
    for (size_t got = 1; waiting > 0 && got; waiting -= (int)got)
        got = read_stream(watch, stream);
    struct buf *tail = &watch->tails[stream];
    link_send_chunks(&watch->init->link, stream_frame(stream), buf_span(tail));
    buf_free(tail);
}

void watch_end(struct watch *watch)
{
    struct run_report *report = &watch->errand->report;
    report->wall_us = report->wall_us ?: (uint64_t)(clock_us() - watch->started_us);
    finish_stream(watch, 0);
    finish_stream(watch, 1);
    report->cpu_us = cgroup_cpu_us(&watch->init->cgroup) - watch->cpu_before_us;
}
