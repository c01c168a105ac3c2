#include "guest/init/install_port.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "guest/init/watches.h"
#include "guest/install_protocol.h"

enum { BACKLOG = 128 };

/* While there is a client, the others wait in the listener's backlog. */
static struct {
    struct frame_stream *worker;
    struct watch listener, client;
    bool has_asked;
} port = {.listener.fd = -1, .client.fd = -1};

static bool has_event(int fd, short event)
{
    struct pollfd watched = {.fd = fd, .events = event};
    return poll(&watched, 1, 0) > 0 && (watched.revents & event);
}

static void end_client(void)
{
    fd_release(&port.client.fd);
    port.has_asked = false;
    /* Later clients then fail at once, and do not wait for ever. */
    if (!watch_set(&port.listener, EPOLLIN))
        fd_release(&port.listener.fd);
}

static void pass_request_on(void *context)
{
    (void)context;
    static char request[MAX_INSTALL_MESSAGE_BYTES];
    watch_remove(&port.client);
    ssize_t got = recv(port.client.fd, request, sizeof request, 0);
    if (got <= 0 || has_event(port.client.fd, POLLHUP)) {
        end_client();
        return;
    }
    port.has_asked = true;
    frame_stream_send(port.worker, FRAME_INSTALL, (struct span){0},
                      (struct span){request, (size_t)got});
    frame_stream_flush(port.worker);
}

static void accept_client(void *context)
{
    (void)context;
    port.client.fd = accept4(port.listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    port.client.on_ready = pass_request_on;
    if (port.client.fd >= 0 && watch_set(&port.client, EPOLLIN))
        watch_remove(&port.listener);
    else
        fd_release(&port.client.fd);
}

bool install_port_listen(struct frame_stream *worker, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = INSTALL_SOCKET};
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    port.worker = worker;
    port.listener = (struct watch){.fd = fd, .on_ready = accept_client};
    if (fd < 0 || bind(fd, (void *)&address, sizeof address) != 0 ||
        chmod(INSTALL_SOCKET, 0666) != 0 || listen(fd, BACKLOG) != 0 ||
        !watch_set(&port.listener, EPOLLIN))
        return error_set(err, ERR_SYSTEM, "cannot open %s: %m", INSTALL_SOCKET);
    return true;
}

void install_port_answer(struct span answer)
{
    if (!port.has_asked)
        return;
    send(port.client.fd, answer.data, answer.len, MSG_NOSIGNAL);
    end_client();
}

bool install_port_is_awaited(void)
{
    return port.has_asked &&
           (!has_event(port.client.fd, POLLHUP) || has_event(port.listener.fd, POLLIN));
}
