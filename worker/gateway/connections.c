#include "gateway/connections.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/clock.h"

enum { LINGER_S = 10, MAX_LINGERING = 256, EVENTS_AT_ONCE = 64 };

void connections_init(struct connections *connections)
{
    *connections = (struct connections){.epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
}

static void watch(const struct connections *connections, struct connection *connection,
                  uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = connection};
    epoll_ctl(connections->epoll_fd, EPOLL_CTL_ADD, connection->fd, &event);
}

static void end_lingering(struct connections *connections, struct connection *connection)
{
    epoll_ctl(connections->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
    fd_release(&connection->fd);
    connections->lingering--;
    LIST_REMOVE(connection, link);
    free(connection);
}

void connections_destroy(struct connections *connections)
{
    for (struct connection *connection = LIST_FIRST(&connections->all), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        end_lingering(connections, connection);
    }
    fd_release(&connections->epoll_fd);
}

struct connection *connections_add(struct connections *connections, int fd)
{
    struct connection *connection = must_alloc(sizeof *connection);
    connection->fd = fd;
    LIST_INSERT_HEAD(&connections->all, connection, link);
    connections->count++;
    watch(connections, connection, EPOLLRDHUP | EPOLLONESHOT);
    return connection;
}

/* Closing a socket with unread bytes resets it, and the client then never sees its answer. */
static bool begin_lingering(struct connections *connections, struct connection *connection)
{
    if (!connection->still_sending || connections->lingering == MAX_LINGERING)
        return false;
    connection->fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
    if (connection->fd < 0)
        return false;
    connection->lingering = true;
    connections->lingering++;
    shutdown(connection->fd, SHUT_WR);
    connection_set_timeout(connection, LINGER_S);
    watch(connections, connection, EPOLLIN);
    return true;
}

void connections_remove(struct connections *connections, struct connection *connection)
{
    connections->count--;
    epoll_ctl(connections->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
    if (begin_lingering(connections, connection))
        return;
    LIST_REMOVE(connection, link);
    free(connection);
}

void connection_set_timeout(struct connection *connection, uint32_t seconds)
{
    connection->deadline_ms = seconds ? clock_ms() + (int64_t)seconds * 1000 : 0;
}

void connections_cut_overdue(struct connections *connections)
{
    int64_t now_ms = clock_ms();
    for (struct connection *connection = LIST_FIRST(&connections->all), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        if (!connection->deadline_ms || now_ms < connection->deadline_ms)
            continue;
        connection->deadline_ms = 0;
        if (connection->lingering)
            end_lingering(connections, connection);
        else
            shutdown(connection->fd, SHUT_RDWR); /* The library then sees the end, and clears up. */
    }
}

static void discard_input(struct connections *connections, struct connection *connection)
{
    char bytes[64 * KIB];
    ssize_t len = recv(connection->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR))
        end_lingering(connections, connection);
}

void connections_handle_events(struct connections *connections,
                               void (*on_client_left)(struct request *request))
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(connections->epoll_fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;
        connection->gone = true;
        if (connection->lingering)
            discard_input(connections, connection);
        else if (connection->request)
            on_client_left(connection->request);
    }
}
