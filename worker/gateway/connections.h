/* Does for each HTTP connection what the library does not: notices that the client of a suspended
 * request has left, ends a transfer that trickles, and closes without losing an early answer. */
#pragma once

#include <sys/queue.h>

#include "common/base.h"

struct connection {
    LIST_ENTRY(connection) link;
    int fd;
    int64_t deadline_ms;     /* 0 for none. */
    bool gone;               /* The client has closed its end. */
    bool still_sending;      /* It was answered before its body was read. */
    bool lingering;          /* The library is done with it, and `fd` is ours. */
    struct request *request; /* NULL between requests. */
};

struct connections {
    LIST_HEAD(, connection) all;
    size_t count, lingering;
    int epoll_fd; /* Readable when connections_handle_events has something to do. */
};

void connections_init(struct connections *connections);
void connections_destroy(struct connections *connections);

/* Borrows the socket until connections_remove, which must come before it is closed. */
struct connection *connections_add(struct connections *connections, int fd);
void connections_remove(struct connections *connections, struct connection *connection);

/* The connection is cut after this time. 0 lifts the limit. */
void connection_set_timeout(struct connection *connection, uint32_t seconds);
void connections_cut_overdue(struct connections *connections);

/* Calls `on_client_left` for each request whose client has gone. */
void connections_handle_events(struct connections *connections,
                               void (*on_client_left)(struct request *request));
