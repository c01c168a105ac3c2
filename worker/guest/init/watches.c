#include "guest/init/watches.h"

#include <sys/epoll.h>

static int epoll_fd = -1;

bool watch_set(struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_fd < 0)
        epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_ctl(epoll_fd, EPOLL_CTL_MOD, watch->fd, &event) == 0 ||
           epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) == 0;
}

void watch_remove(const struct watch *watch)
{
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

void watch_close(struct watch *watch)
{
    if (watch->fd >= 0)
        watch_remove(watch);
    fd_release(&watch->fd);
}

int watches_fd(void)
{
    return epoll_fd;
}

/* One at a time, since it may remove another. epoll gives each its turn. */
void watches_serve(void)
{
    struct epoll_event event;
    if (epoll_wait(epoll_fd, &event, 1, 0) != 1)
        return;
    const struct watch *watch = event.data.ptr;
    watch->on_ready(watch->context);
}
