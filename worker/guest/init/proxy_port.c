#include "guest/init/proxy_port.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "guest/layout.h"

enum { BACKLOG = 1024 };

static void send_at_once(void *worker, enum frame_type type, struct span head, struct span rest)
{
    frame_stream_send(worker, type, head, rest);
    frame_stream_flush(worker);
}

bool proxy_listen(struct proxy *proxy, struct frame_stream *worker, struct error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(PROXY_PORT),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    proxy->tunnel = (struct tunnel){.send = send_at_once, .context = worker};
    proxy->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (proxy->listener < 0 || bind(proxy->listener, (void *)&address, sizeof address) != 0 ||
        listen(proxy->listener, BACKLOG) != 0)
        return error_set(err, ERR_SYSTEM, "cannot open the proxy's port: %m");
    setsockopt(proxy->listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return true;
}

size_t proxy_watch(struct proxy *proxy, struct pollfd watched[PROXY_WATCHED])
{
    if (proxy->listener < 0)
        return 0;
    tunnel_prepare_poll(&proxy->tunnel, watched + 1);
    watched[0] = (struct pollfd){
        .fd = tunnel_has_free_channel(&proxy->tunnel) ? proxy->listener : -1,
        .events = POLLIN,
    };
    return PROXY_WATCHED;
}

static int accept_next(const struct proxy *proxy)
{
    return accept4(proxy->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

void proxy_serve(struct proxy *proxy, const struct pollfd watched[PROXY_WATCHED])
{
    if (proxy->listener < 0)
        return;
    tunnel_serve(&proxy->tunnel, watched + 1);
    int fd = watched[0].revents ? accept_next(proxy) : -1;
    if (fd < 0)
        return;
    proxy->last_id = proxy->last_id % UINT32_MAX + 1;
    tunnel_add(&proxy->tunnel, proxy->last_id, fd);
    tunnel_send_header(&proxy->tunnel, FRAME_TUNNEL_OPEN,
                       (struct tunnel_header){.id = proxy->last_id});
}

void proxy_reset(struct proxy *proxy)
{
    tunnel_close_all(&proxy->tunnel);
    if (proxy->listener < 0)
        return;
    for (int fd = accept_next(proxy); fd >= 0; fd = accept_next(proxy))
        close(fd);
}
