#include "egress/proxy_copy.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "egress/proxy_request.h"

enum { READ_BYTES = 32 * 1024, FLOW_BYTES = 4 * MAX_PROXY_HEAD };

/* One direction of a connection. */
struct flow {
    int from, to;
    struct buf bytes;
    struct proxy_response response;
    bool ended;
};

static void flow_free(struct flow *flow)
{
    buf_free(&flow->bytes);
    buf_free(&flow->response.held);
}

static void receive(struct flow *flow)
{
    char bytes[READ_BYTES];
    ssize_t got = recv(flow->from, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    proxy_response_add(&flow->response, (struct span){bytes, (size_t)MAX(got, 0)}, &flow->bytes);
    /* If that let held bytes go, the next call finds the end again. */
    flow->ended = got <= 0 && flow->bytes.len == 0;
    if (flow->ended)
        shutdown(flow->to, SHUT_WR);
}

/* Returns false if the receiving side has gone. */
static bool advance(struct flow *flow)
{
    struct buf *bytes = &flow->bytes;
    if (!flow->ended && bytes->len == 0)
        receive(flow);
    if (bytes->len == 0)
        return true;
    ssize_t sent = send(flow->to, bytes->data, bytes->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    buf_drop_front(bytes, (size_t)sent);
    return true;
}

/* What to poll a socket for, given the flows from it and to it. */
static short poll_events(const struct flow *from_it, const struct flow *to_it)
{
    short events = 0;
    if (!from_it->ended && !from_it->bytes.len)
        events |= POLLIN;
    if (to_it->bytes.len)
        events |= POLLOUT;
    return events;
}

/* Returns false if there is nothing left to wait for. */
static bool await_either(const struct flow *up, const struct flow *down)
{
    short for_server = poll_events(down, up);
    struct pollfd watched[] = {{.fd = up->from, .events = poll_events(up, down)},
                               {.fd = for_server ? down->from : -1, .events = for_server}};
    if ((up->ended && down->ended) || poll(watched, 2, -1) < 0)
        return false;
    /* A client that has gone counts only while more of what it sent can be passed on. */
    return !(watched[0].revents & (POLLHUP | POLLERR)) || watched[0].events & POLLIN;
}

void proxy_copy(int client, int server, struct span first, bool is_connect)
{
    __attribute__((cleanup(flow_free))) struct flow up = {
        .from = client, .to = server, .bytes.max = FLOW_BYTES, .response.past_head = true};
    __attribute__((cleanup(flow_free))) struct flow down = {
        .from = server, .to = client, .bytes.max = FLOW_BYTES, .response.past_head = is_connect};
    buf_add_span(&up.bytes, first);
    if (is_connect)
        buf_add_text(&down.bytes, "HTTP/1.1 200 Connection established\r\n\r\n");
    while (advance(&down)) {
        /* A server that has stopped reading may still have a response to give. */
        if (!advance(&up)) {
            up.ended = true;
            buf_truncate(&up.bytes, 0);
        }
        if (!await_either(&up, &down))
            return;
    }
}
