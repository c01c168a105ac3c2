#include "egress/proxy_copy.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "egress/proxy_request.h"

enum { READ_BYTES = 32 * 1024, FLOW_BYTES = 4 * MAX_PROXY_HEAD };

/* One direction. */
struct flow {
    int from, to;
    struct buf bytes;
    struct proxy_answer answer;
    bool ended;
};

static void flow_free(struct flow *flow)
{
    buf_free(&flow->bytes);
    buf_free(&flow->answer.held);
}

static void receive(struct flow *flow)
{
    char bytes[READ_BYTES];
    ssize_t got = recv(flow->from, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    proxy_answer_add(&flow->answer, (struct span){bytes, (size_t)MAX(got, 0)}, &flow->bytes);
    /* If that let held bytes go, the next call finds the end again. */
    flow->ended = got <= 0 && flow->bytes.len == 0;
    if (flow->ended)
        shutdown(flow->to, SHUT_WR);
}

static bool advance(struct flow *flow)
{
    struct buf *bytes = &flow->bytes;
    if (!flow->ended && bytes->len == 0)
        receive(flow);
    ssize_t sent =
        bytes->len ? send(flow->to, bytes->data, bytes->len, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    buf_drop_front(bytes, sent > 0 ? (size_t)sent : 0);
    return sent >= 0 || errno == EAGAIN;
}

static short interest(const struct flow *from_it, const struct flow *to_it)
{
    return (short)((!from_it->ended && !from_it->bytes.len ? POLLIN : 0) |
                   (to_it->bytes.len ? POLLOUT : 0));
}

/* Returns false if there is nothing left to wait for. */
static bool await_either(const struct flow *up, const struct flow *down)
{
    short for_server = interest(down, up);
    struct pollfd watched[] = {{up->from, interest(up, down), 0},
                               {for_server ? down->from : -1, for_server, 0}};
    if ((up->ended && down->ended) || poll(watched, 2, -1) < 0)
        return false;
    /* A client that has gone counts only while more of what it sent can be passed on. */
    return !(watched[0].revents & (POLLHUP | POLLERR)) || watched[0].events & POLLIN;
}

void proxy_copy(int client, int server, struct span first, bool is_connect)
{
    __attribute__((cleanup(flow_free))) struct flow up = {
        client, server, {.max = FLOW_BYTES}, .answer.past_head = true};
    __attribute__((cleanup(flow_free))) struct flow down = {
        server, client, {.max = FLOW_BYTES}, .answer.past_head = is_connect};
    buf_add_span(&up.bytes, first);
    if (is_connect)
        buf_add_text(&down.bytes, "HTTP/1.1 200 Connection established\r\n\r\n");
    while (advance(&down)) {
        /* A server that has stopped reading may still have an answer to give. */
        if (!advance(&up)) {
            up.ended = true;
            buf_truncate(&up.bytes, 0);
        }
        if (!await_either(&up, &down))
            return;
    }
}
