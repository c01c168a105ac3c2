#include "sandbox/gate.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arena.h"
#include "common/clock.h"
#include "common/json_write.h"
#include "common/thread.h"
#include "sandbox/proxy_request.h"

enum { MAX_THREADS_EACH = 64, MAX_THREADS_IN_ALL = 1024 };
enum { HEAD_TIMEOUT_MS = 60000, CONNECT_TIMEOUT_MS = 10000, RECORD_BYTES = 16 * 1024 };
enum { REACHED, REFUSED, RECORDS };

struct gate {
    struct strings allowed_hosts, private_addresses;
    struct arena arena;
    _Atomic int users;
    pthread_mutex_t mutex;
    struct buf records[RECORDS]; /* JSON strings, with commas between them. */
};

struct visit {
    struct gate *gate;
    int client;
};

static _Atomic int thread_count;

static struct strings copy_texts(struct strings texts, struct arena *arena)
{
    struct strings copy = {arena_alloc(arena, texts.count * sizeof *texts.items), texts.count};
    for (size_t i = 0; i < texts.count; i++)
        copy.items[i] = arena_copy(arena, span_of(texts.items[i]));
    return copy;
}

struct gate *gate_create(struct strings allowed_hosts, struct strings private_addresses)
{
    struct gate *gate = must_alloc(sizeof *gate);
    *gate = (struct gate){.users = 1,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .records = {{.max = RECORD_BYTES}, {.max = RECORD_BYTES}}};
    gate->allowed_hosts = copy_texts(allowed_hosts, &gate->arena);
    gate->private_addresses = copy_texts(private_addresses, &gate->arena);
    return gate;
}

void gate_release(struct gate *gate)
{
    if (!gate || --gate->users > 0)
        return;
    for (int i = 0; i < RECORDS; i++)
        buf_free(&gate->records[i]);
    arena_free(&gate->arena);
    free(gate);
}

/* A parsed host needs no escapes. */
static void record(struct gate *gate, int which, const struct host_pattern *target)
{
    char entry[HOST_SIZE + 16];
    bool ipv6 = strchr(target->host, ':');
    text_format(entry, sizeof entry, "\"%s%s%s:%u\"", ipv6 ? "[" : "", target->host,
                ipv6 ? "]" : "", target->port);
    HOLD(&gate->mutex);
    struct buf *list = &gate->records[which];
    if (!strstr(buf_text(list), entry))
        buf_printf(list, "%s%s", list->len ? "," : "", entry);
}

void gate_take_record(struct gate *gate, struct buf *out)
{
    HOLD(&gate->mutex);
    if (gate->records[REACHED].overflowed || gate->records[REFUSED].overflowed)
        json_put_bool(out, "more_hosts", true);
    for (int i = 0; i < RECORDS; i++) {
        json_open_array(out, i == REACHED ? "reached" : "refused");
        buf_add_span(out, buf_span(&gate->records[i]));
        json_close_array(out);
        buf_free(&gate->records[i]);
    }
}

static struct in6_addr address_of(const struct addrinfo *found)
{
    const void *address = found->ai_addr;
    return found->ai_family == AF_INET
               ? address_from_ipv4(((const struct sockaddr_in *)address)->sin_addr)
               : ((const struct sockaddr_in6 *)address)->sin6_addr;
}

static int connect_to(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = CONNECT_TIMEOUT_MS / 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) != 0)
        fd_release(&fd);
    return fd;
}

/* The address that is checked is the one that is connected to, so a name cannot change between
 * the two. ERR_INVALID is a refusal. */
static int reach(const struct gate *gate, const struct host_pattern *target, struct error *err)
{
    char port[8];
    text_format(port, sizeof port, "%u", target->port);
    struct addrinfo *found = NULL;
    if (!host_patterns_cover(gate->allowed_hosts, target))
        error_format(err, ERR_INVALID, "is not on the job's network.allow list");
    else if (getaddrinfo(target->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                         &found))
        error_format(err, ERR_NOT_FOUND, "has no address");
    else
        error_format(err, ERR_INVALID, "has only private addresses, which are not permitted");
    int fd = -1;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next) {
        struct in6_addr address = address_of(each);
        if (address_is_permitted(&address, gate->private_addresses) && (fd = connect_to(each)) < 0)
            error_format(err, ERR_UNAVAILABLE, "does not answer");
    }
    if (found)
        freeaddrinfo(found);
    error_prefix(err, "%s:%s", target->host, port);
    return fd;
}

/* Returns the length of the head, or 0. What follows it stays in the buffer. */
static size_t read_head(int client, struct buf *bytes)
{
    int64_t deadline_ms = clock_ms() + HEAD_TIMEOUT_MS;
    for (;;) {
        const char *end = memmem(buf_text(bytes), bytes->len, "\r\n\r\n", 4);
        if (end)
            return (size_t)(end - bytes->data) + 4;
        char *room = buf_reserve(bytes, 4 * KIB);
        ssize_t got = room && fd_wait_readable(client, clock_left_ms(deadline_ms))
                          ? read(client, room, 4 * KIB)
                          : 0;
        if (got <= 0)
            return 0;
        buf_commit(bytes, (size_t)got);
    }
}

/* One direction of a connection. */
struct flow {
    int from, to;
    struct buf *bytes;
    bool ended;
};

static bool advance(struct flow *flow)
{
    struct buf *bytes = flow->bytes;
    if (!flow->ended && bytes->len == 0) {
        ssize_t got =
            recv(flow->from, buf_reserve(bytes, MAX_PROXY_HEAD), MAX_PROXY_HEAD, MSG_DONTWAIT);
        flow->ended = got == 0 || (got < 0 && errno != EAGAIN);
        buf_commit(bytes, got > 0 ? (size_t)got : 0);
        if (flow->ended)
            shutdown(flow->to, SHUT_WR);
    }
    ssize_t sent =
        bytes->len ? send(flow->to, bytes->data, bytes->len, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    buf_drop_front(bytes, sent > 0 ? (size_t)sent : 0);
    return sent >= 0 || errno == EAGAIN;
}

static short interest(const struct flow *from_it, const struct flow *to_it)
{
    return (short)((!from_it->ended && !from_it->bytes->len ? POLLIN : 0) |
                   (to_it->bytes->len ? POLLOUT : 0));
}

/* Ends with the job at the latest, when the client's socket is closed. */
static void pump(struct flow up, struct flow down)
{
    while (advance(&down) && !(up.ended && down.ended)) {
        /* A server that has stopped reading may still have an answer to give. */
        if (!advance(&up)) {
            up.ended = true;
            buf_truncate(up.bytes, 0);
        }
        short for_server = interest(&down, &up);
        struct pollfd watched[] = {{up.from, interest(&up, &down), 0},
                                   {for_server ? down.from : -1, for_server, 0}};
        if ((up.ended && down.ended) || poll(watched, 2, -1) < 0)
            return;
        /* The client has gone, and nothing more of what it sent can be passed on. */
        if (watched[0].revents & (POLLHUP | POLLERR) && !(watched[0].events & POLLIN))
            return;
    }
}

static void refuse(int client, const char *status, const struct error *why)
{
    AUTO_BUF struct buf answer = {.max = 4 * KIB};
    buf_printf(&answer,
               "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\nsandq: %s\n",
               status, strlen("sandq: \n") + strlen(why->message), why->message);
    send(client, answer.data, answer.len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void serve(struct gate *gate, int client)
{
    AUTO_BUF struct buf received = {.max = MAX_PROXY_HEAD};
    AUTO_BUF struct buf up = {.max = (size_t)2 * MAX_PROXY_HEAD};
    AUTO_BUF struct buf down = {.max = (size_t)2 * MAX_PROXY_HEAD};
    struct proxy_request request;
    struct error err = {0};
    size_t head_len = read_head(client, &received);
    if (!proxy_request_parse((struct span){received.data, head_len}, &request, &up, &err)) {
        refuse(client, "400 Bad Request", &err);
        return;
    }
    AUTO_FD int server = reach(gate, &request.target, &err);
    if (server >= 0 || err.code == ERR_INVALID)
        record(gate, server >= 0 ? REACHED : REFUSED, &request.target);
    if (server < 0) {
        refuse(client, err.code == ERR_INVALID ? "403 Forbidden" : "502 Bad Gateway", &err);
        return;
    }
    if (request.is_connect)
        buf_add_text(&down, "HTTP/1.1 200 Connection established\r\n\r\n");
    buf_add(&up, received.data + head_len, received.len - head_len);
    pump((struct flow){client, server, &up, false}, (struct flow){server, client, &down, false});
}

static void *visit_thread(void *argument)
{
    struct visit *visit = argument;
    serve(visit->gate, visit->client);
    close(visit->client);
    gate_release(visit->gate);
    free(visit);
    thread_count--;
    return NULL;
}

int gate_connect(struct gate *gate)
{
    int ends[2];
    if (gate->users > MAX_THREADS_EACH || thread_count >= MAX_THREADS_IN_ALL ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    struct visit *visit = must_alloc(sizeof *visit);
    *visit = (struct visit){gate, ends[0]};
    gate->users++;
    thread_count++;
    pthread_detach(thread_start("gate", visit_thread, visit));
    return ends[1];
}
