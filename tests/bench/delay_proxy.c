/* usage: delay_proxy DELAY_MS HOST PORT
 * Listens on a free loopback port, which it prints, and joins each connection to HOST:PORT. Bytes
 * arrive DELAY_MS late in each direction, however many are on their way. */
#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "common/clock.h"

enum { READ_SIZE = 65536, US_PER_S = 1000000 };

/* The bytes of one read. An empty one is the end of the stream. */
struct chunk {
    STAILQ_ENTRY(chunk) link;
    int64_t due_us;
    size_t len;
    char bytes[];
};

/* Half of a connection. One thread owns it, and both of its descriptors. */
struct direction {
    int from, to;
    int64_t delay_us;
    bool has_ended;
    STAILQ_HEAD(, chunk) chunks;
};

static void receive(struct direction *way)
{
    char bytes[READ_SIZE];
    ssize_t got = read(way->from, bytes, sizeof bytes);
    way->has_ended = got <= 0;
    size_t len = way->has_ended ? 0 : (size_t)got;
    struct chunk *chunk = must_alloc(sizeof *chunk + len);
    chunk->due_us = clock_us() + way->delay_us;
    chunk->len = len;
    memcpy(chunk->bytes, bytes, len);
    STAILQ_INSERT_TAIL(&way->chunks, chunk, link);
}

static void send_first(struct direction *way)
{
    struct chunk *chunk = STAILQ_FIRST(&way->chunks);
    STAILQ_REMOVE_HEAD(&way->chunks, link);
    if (chunk->len == 0)
        shutdown(way->to, SHUT_WR);
    else if (send(way->to, chunk->bytes, chunk->len, MSG_NOSIGNAL) < 0)
        shutdown(way->from, SHUT_RDWR);
    free(chunk);
}

static void *carry(void *argument)
{
    struct direction *way = argument;
    while (!way->has_ended || !STAILQ_EMPTY(&way->chunks)) {
        const struct chunk *first = STAILQ_FIRST(&way->chunks);
        int64_t left_us = first ? first->due_us - clock_us() : 0;
        struct timespec left = {left_us / US_PER_S, left_us % US_PER_S * 1000};
        struct pollfd source = {.fd = way->has_ended ? -1 : way->from, .events = POLLIN};
        if (first && left_us <= 0)
            send_first(way);
        else if (ppoll(&source, 1, first ? &left : NULL, NULL) > 0)
            receive(way);
    }
    close(way->from);
    close(way->to);
    free(way);
    return NULL;
}

static bool start_direction(int from, int to, int64_t delay_us)
{
    const int on = 1;
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    struct direction *way = must_alloc(sizeof *way);
    *way = (struct direction){.from = dup(from), .to = dup(to), .delay_us = delay_us};
    STAILQ_INIT(&way->chunks);
    pthread_t thread;
    if (way->from >= 0 && way->to >= 0 && pthread_create(&thread, NULL, carry, way) == 0)
        return pthread_detach(thread) == 0;
    free(way);
    return false;
}

static int connect_to(const struct addrinfo *addresses)
{
    for (const struct addrinfo *each = addresses; each; each = each->ai_next) {
        int fd = socket(each->ai_family, SOCK_STREAM, 0);
        if (fd < 0)
            continue;
        if (connect(fd, each->ai_addr, each->ai_addrlen) == 0)
            return fd;
        close(fd);
    }
    return -1;
}

static bool join_next(int listener, const struct addrinfo *addresses, int64_t delay_us)
{
    AUTO_FD int client = accept(listener, NULL, NULL);
    AUTO_FD int server = client < 0 ? -1 : connect_to(addresses);
    return server >= 0 && start_direction(client, server, delay_us) &&
           start_direction(server, client, delay_us);
}

static bool announce(int listener)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    return bind(listener, (struct sockaddr *)&address, size) == 0 &&
           listen(listener, SOMAXCONN) == 0 &&
           getsockname(listener, (struct sockaddr *)&address, &size) == 0 &&
           printf("%d\n", ntohs(address.sin_port)) > 0 && fflush(stdout) == 0;
}

int main(int argc, char **argv)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *addresses = NULL;
    if (argc != 4 || getaddrinfo(argv[2], argv[3], &hints, &addresses) != 0) {
        fputs("usage: delay_proxy DELAY_MS HOST PORT\n", stderr);
        return 2;
    }
    int64_t delay_us = strtol(argv[1], NULL, 10) * 1000;
    AUTO_FD int listener = socket(AF_INET, SOCK_STREAM, 0);
    bool ok = listener >= 0 && announce(listener);
    while (ok)
        ok = join_next(listener, addresses, delay_us);
    perror("delay_proxy");
    freeaddrinfo(addresses);
    return 1;
}
