#include "gateway/connections.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/clock.h"

enum { LINGER_S = 10, MAX_LINGERING = 256, EVENTS_AT_ONCE = 64 };

void peers_init(struct peers *peers)
{
    *peers = (struct peers){.events = epoll_create1(EPOLL_CLOEXEC)};
}

static void watch(const struct peers *peers, struct peer *peer, uint32_t events)
{
    epoll_ctl(peers->events, EPOLL_CTL_ADD, peer->fd, &(struct epoll_event){events, {peer}});
}

static void end_lingering(struct peers *peers, struct peer *peer)
{
    epoll_ctl(peers->events, EPOLL_CTL_DEL, peer->fd, NULL);
    fd_release(&peer->fd);
    peers->lingering--;
    LIST_REMOVE(peer, link);
    free(peer);
}

void peers_destroy(struct peers *peers)
{
    for (struct peer *peer = LIST_FIRST(&peers->all), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        end_lingering(peers, peer);
    }
    fd_release(&peers->events);
}

struct peer *peers_add(struct peers *peers, int fd)
{
    struct peer *peer = must_alloc(sizeof *peer);
    peer->fd = fd;
    LIST_INSERT_HEAD(&peers->all, peer, link);
    peers->count++;
    watch(peers, peer, EPOLLRDHUP | EPOLLONESHOT);
    return peer;
}

/* Closing a socket with unread bytes resets it, and the client then never sees its answer. */
static bool begin_lingering(struct peers *peers, struct peer *peer)
{
    if (!peer->still_sending || peers->lingering == MAX_LINGERING ||
        (peer->fd = fcntl(peer->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    peer->lingering = true;
    peers->lingering++;
    shutdown(peer->fd, SHUT_WR);
    peer_allow(peer, LINGER_S);
    watch(peers, peer, EPOLLIN);
    return true;
}

void peers_remove(struct peers *peers, struct peer *peer)
{
    peers->count--;
    epoll_ctl(peers->events, EPOLL_CTL_DEL, peer->fd, NULL);
    if (begin_lingering(peers, peer))
        return;
    LIST_REMOVE(peer, link);
    free(peer);
}

void peer_allow(struct peer *peer, uint32_t seconds)
{
    peer->deadline_ms = seconds ? clock_ms() + (int64_t)seconds * 1000 : 0;
}

void peers_cut_overdue(struct peers *peers)
{
    int64_t now_ms = clock_ms();
    for (struct peer *peer = LIST_FIRST(&peers->all), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        if (!peer->deadline_ms || now_ms < peer->deadline_ms)
            continue;
        peer->deadline_ms = 0;
        if (peer->lingering)
            end_lingering(peers, peer);
        else
            shutdown(peer->fd, SHUT_RDWR); /* The library then sees the end, and clears up. */
    }
}

static void discard_input(struct peers *peers, struct peer *peer)
{
    char bytes[64 * KIB];
    ssize_t len = recv(peer->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR))
        end_lingering(peers, peer);
}

void peers_attend(struct peers *peers, void (*left)(struct request *request))
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(peers->events, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct peer *peer = events[i].data.ptr;
        peer->gone = true;
        if (peer->lingering)
            discard_input(peers, peer);
        else if (peer->request)
            left(peer->request);
    }
}
