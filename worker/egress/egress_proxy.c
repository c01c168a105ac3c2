#include "egress/egress_proxy.h"

#include <ctype.h>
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
#include "egress/proxy_copy.h"
#include "egress/proxy_request.h"
#include "guest/tunnel.h"
#include "job/secret_mask.h"

enum { MAX_THREADS_EACH = 2 * TUNNEL_CHANNELS, MAX_THREADS_IN_ALL = 4096 };
enum { HEAD_TIMEOUT_MS = 60000, CONNECT_TIMEOUT_MS = 10000, RECORD_BYTES = 16 * 1024 };
enum host_outcome { HOST_REACHED, HOST_REFUSED, HOST_UNREACHABLE, OUTCOME_COUNT };

struct egress_proxy {
    struct strings allowed_hosts, private_addresses;
    struct arena arena;
    _Atomic int references; /* Its owner, and the thread of each connection. */
    int closed_wakeup;
    pthread_mutex_t mutex;
    struct strings secrets;            /* In lower case, as hosts are. */
    struct buf records[OUTCOME_COUNT]; /* JSON strings, with commas between them. */
    size_t given_bytes[OUTCOME_COUNT]; /* So much of each is not new. */
    bool has_dropped;                  /* Some that were not new have made way. */
};

struct proxy_connection {
    struct egress_proxy *proxy;
    int client;
};

static _Atomic int thread_count;

struct egress_proxy *egress_proxy_create(struct strings allowed_hosts,
                                         struct strings private_addresses)
{
    struct egress_proxy *proxy = must_alloc(sizeof *proxy);
    *proxy = (struct egress_proxy){
        .references = 1, .closed_wakeup = wakeup_create(), .mutex = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < OUTCOME_COUNT; i++)
        proxy->records[i].max = RECORD_BYTES;
    arena_append_copies(&proxy->arena, &proxy->allowed_hosts, allowed_hosts);
    arena_append_copies(&proxy->arena, &proxy->private_addresses, private_addresses);
    return proxy;
}

static void drop_reference(struct egress_proxy *proxy)
{
    if (--proxy->references > 0)
        return;
    fd_release(&proxy->closed_wakeup);
    for (int i = 0; i < OUTCOME_COUNT; i++)
        buf_free(&proxy->records[i]);
    arena_free(&proxy->arena);
    free(proxy);
}

void egress_proxy_close(struct egress_proxy *proxy)
{
    HOLD(&proxy->mutex);
    wakeup_signal(proxy->closed_wakeup);
}

void egress_proxy_release(struct egress_proxy *proxy)
{
    if (!proxy)
        return;
    egress_proxy_close(proxy);
    drop_reference(proxy);
}

void egress_proxy_mask_secrets(struct egress_proxy *proxy, struct strings secrets)
{
    HOLD(&proxy->mutex);
    if (proxy->secrets.count || !secrets.count)
        return;
    arena_append_copies(&proxy->arena, &proxy->secrets, secrets);
    for (size_t i = 0; i < secrets.count; i++)
        for (char *at = (char *)proxy->secrets.items[i]; *at; at++)
            *at = (char)tolower((unsigned char)*at);
}

/* Returns false if it comes too late for the record. */
static bool record_host(struct egress_proxy *proxy, enum host_outcome outcome,
                        const struct host_pattern *target)
{
    char host_and_port[HOST_SIZE + 16];
    text_format(host_and_port, sizeof host_and_port,
                strchr(target->host, ':') ? "[%s]:%u" : "%s:%u", target->host, target->port);
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf entry = {.max = 4 * KIB};
    HOLD(&proxy->mutex);
    json_put_span(&entry, NULL, mask_text(proxy->secrets, span_of(host_and_port), &arena));
    struct buf *list = &proxy->records[outcome];
    if (!strstr(buf_text(list), buf_text(&entry)))
        buf_printf(list, "%s%s", list->len ? "," : "", buf_text(&entry));
    return !fd_wait_readable(proxy->closed_wakeup, 0);
}

static void put_hosts(struct buf *out, enum host_outcome outcome, struct span list)
{
    static const char *const names[OUTCOME_COUNT] = {"reached", "refused", "unreachable"};
    if (list.len && *list.data == ',')
        span_take(&list, 1);
    json_open_array(out, names[outcome]);
    buf_add_span(out, list);
    json_close_array(out);
}

static void clear_record(struct egress_proxy *proxy, enum host_outcome outcome)
{
    buf_free(&proxy->records[outcome]);
    proxy->given_bytes[outcome] = 0;
}

void egress_proxy_take_hosts(struct egress_proxy *proxy, struct buf *out)
{
    HOLD(&proxy->mutex);
    bool more = proxy->has_dropped;
    for (enum host_outcome i = 0; i < OUTCOME_COUNT; i++) {
        more = more || proxy->records[i].overflowed;
        put_hosts(out, i, buf_span(&proxy->records[i]));
        clear_record(proxy, i);
    }
    proxy->has_dropped = false;
    if (more)
        json_put_bool(out, "more_hosts", true);
}

void egress_proxy_take_new_hosts(struct egress_proxy *proxy, struct buf *out)
{
    HOLD(&proxy->mutex);
    bool more = false;
    for (enum host_outcome i = 0; i < OUTCOME_COUNT; i++) {
        struct span list = buf_span(&proxy->records[i]);
        span_take(&list, proxy->given_bytes[i]);
        more = more || proxy->records[i].overflowed;
        put_hosts(out, i, list);
        proxy->given_bytes[i] = proxy->records[i].len;
        /* A session may never have another turn, and its later hosts need room. */
        if (proxy->records[i].len > RECORD_BYTES / 2) {
            clear_record(proxy, i);
            proxy->has_dropped = true;
        }
    }
    if (more)
        json_put_bool(out, "more_hosts", true);
}

bool egress_proxy_has_new_hosts(struct egress_proxy *proxy)
{
    HOLD(&proxy->mutex);
    for (int i = 0; i < OUTCOME_COUNT; i++)
        if (proxy->records[i].len > proxy->given_bytes[i])
            return true;
    return false;
}

void egress_proxy_renew_hosts(struct egress_proxy *proxy)
{
    HOLD(&proxy->mutex);
    memset(proxy->given_bytes, 0, sizeof proxy->given_bytes);
}

static struct in6_addr address_of(const struct addrinfo *found)
{
    const void *address = found->ai_addr;
    return found->ai_family == AF_INET
               ? address_from_ipv4(((const struct sockaddr_in *)address)->sin_addr)
               : ((const struct sockaddr_in6 *)address)->sin6_addr;
}

/* All jobs share the bound on threads, so one that has ended must not leave any waiting. */
static bool await_connection(const struct egress_proxy *proxy, int fd)
{
    struct pollfd watched[] = {{.fd = fd, .events = POLLOUT},
                               {.fd = proxy->closed_wakeup, .events = POLLIN}};
    poll(watched, ARRAY_LEN(watched), CONNECT_TIMEOUT_MS);
    return watched[0].revents == POLLOUT;
}

static int connect_to(const struct egress_proxy *proxy, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) != 0 &&
        (errno != EINPROGRESS || !await_connection(proxy, fd)))
        fd_release(&fd);
    return fd;
}

/* The address that is checked is the one that is connected to, so a name cannot change between
 * the two. ERR_INVALID is a refusal. */
static int connect_if_allowed(const struct egress_proxy *proxy, const struct host_pattern *target,
                              struct error *err)
{
    char port[8];
    text_format(port, sizeof port, "%u", target->port);
    struct addrinfo *found = NULL;
    if (!host_patterns_cover(proxy->allowed_hosts, target))
        error_format(err, ERR_INVALID, "is not on the job's network.allow list");
    else if (getaddrinfo(target->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                         &found))
        error_format(err, ERR_NOT_FOUND, "has no address");
    else
        error_format(err, ERR_INVALID,
                     "has only private addresses, which access.private_addresses does not name");
    int fd = -1;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next) {
        struct in6_addr address = address_of(each);
        if (!address_is_permitted(&address, proxy->private_addresses))
            continue;
        fd = connect_to(proxy, each);
        if (fd < 0)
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
        char *space = buf_reserve(bytes, 4 * KIB);
        if (!space || !fd_wait_readable(client, clock_left_ms(deadline_ms)))
            return 0;
        ssize_t got = read(client, space, 4 * KIB);
        if (got <= 0)
            return 0;
        buf_commit(bytes, (size_t)got);
    }
}

static void refuse(int client, const char *status, const struct error *why)
{
    AUTO_BUF struct buf response = {.max = 4 * KIB};
    buf_printf(&response,
               "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\nsandq: %s\n",
               status, strlen("sandq: \n") + strlen(why->message), why->message);
    send(client, response.data, response.len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void serve(struct egress_proxy *proxy, int client)
{
    AUTO_BUF struct buf received = {.max = MAX_PROXY_HEAD};
    AUTO_BUF struct buf up = {.max = (size_t)2 * MAX_PROXY_HEAD};
    struct proxy_request request;
    struct error err = {0};
    size_t head_len = read_head(client, &received);
    if (!proxy_request_parse((struct span){received.data, head_len}, &request, &up, &err)) {
        refuse(client, "400 Bad Request", &err);
        return;
    }
    AUTO_FD int server = connect_if_allowed(proxy, &request.target, &err);
    enum host_outcome outcome = HOST_REACHED;
    if (server < 0)
        outcome = err.code == ERR_INVALID ? HOST_REFUSED : HOST_UNREACHABLE;
    if (!record_host(proxy, outcome, &request.target))
        return;
    if (server < 0) {
        refuse(client, outcome == HOST_REFUSED ? "403 Forbidden" : "502 Bad Gateway", &err);
        return;
    }
    buf_add(&up, received.data + head_len, received.len - head_len);
    proxy_copy(client, server, buf_span(&up), request.is_connect);
}

static void *connection_thread(void *argument)
{
    struct proxy_connection *connection = argument;
    serve(connection->proxy, connection->client);
    close(connection->client);
    drop_reference(connection->proxy);
    free(connection);
    thread_count--;
    return NULL;
}

int egress_proxy_connect(struct egress_proxy *proxy)
{
    int ends[2];
    if (proxy->references > MAX_THREADS_EACH || thread_count >= MAX_THREADS_IN_ALL ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    struct proxy_connection *connection = must_alloc(sizeof *connection);
    *connection = (struct proxy_connection){.proxy = proxy, .client = ends[0]};
    proxy->references++;
    thread_count++;
    pthread_detach(thread_start("egress", connection_thread, connection));
    return ends[1];
}
