#include "daemon/waker.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "common/thread.h"

enum { STOP_SERIAL = -1 };

struct waker {
    int epoll_fd, stop;
    pthread_t thread;
    void (*wake)(void *context, int64_t serial);
    void *context;
};

/* epoll keeps a descriptor that has been closed for as long as a copy of it is open. */
bool waker_watch(struct waker *waker, int fd, int64_t serial)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.u64 = (uint64_t)serial};
    return epoll_ctl(waker->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ||
           epoll_ctl(waker->epoll_fd, EPOLL_CTL_MOD, fd, &event) == 0;
}

static void *waker_thread(void *argument)
{
    const struct waker *waker = argument;
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(waker->epoll_fd, &event, 1, -1) != 1)
            continue;
        if ((int64_t)event.data.u64 == STOP_SERIAL)
            return NULL;
        waker->wake(waker->context, (int64_t)event.data.u64);
    }
}

struct waker *waker_start(void (*wake)(void *context, int64_t serial), void *context)
{
    struct waker *waker = must_alloc(sizeof *waker);
    *waker = (struct waker){.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                            .stop = wakeup_create(),
                            .wake = wake,
                            .context = context};
    if (!waker_watch(waker, waker->stop, STOP_SERIAL))
        abort(); /* As for a thread or a wakeup that the system cannot give. */
    waker->thread = thread_start("waker", waker_thread, waker);
    return waker;
}

void waker_stop(struct waker *waker)
{
    if (!waker)
        return;
    wakeup_signal(waker->stop);
    pthread_join(waker->thread, NULL);
    fd_release(&waker->stop);
    fd_release(&waker->epoll_fd);
    free(waker);
}
