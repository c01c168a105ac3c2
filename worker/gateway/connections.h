/* What the HTTP library does not do for a connection: notice that the client of a suspended
 * request has left, end a transfer that trickles, and close without losing an early answer. */
#pragma once

#include <sys/queue.h>

#include "common/base.h"

struct peer {
    LIST_ENTRY(peer) link;
    int fd;
    int64_t deadline_ms;     /* 0 for none. */
    bool gone;               /* It has closed its end. */
    bool still_sending;      /* It was answered before its body was read. */
    bool lingering;          /* The library is done with it, and `fd` is ours. */
    struct request *request; /* NULL between requests. */
};

struct peers {
    LIST_HEAD(, peer) all;
    size_t count, lingering;
    int events; /* Readable when peers_attend has something to do. */
};

void peers_init(struct peers *peers);
void peers_destroy(struct peers *peers);

/* Borrows the socket until peers_remove, which must come before it is closed. */
struct peer *peers_add(struct peers *peers, int fd);
void peers_remove(struct peers *peers, struct peer *peer);

/* The connection is cut after this time. 0 lifts the limit. */
void peer_allow(struct peer *peer, uint32_t seconds);
void peers_cut_overdue(struct peers *peers);

/* Calls `left` for each request whose client has gone. */
void peers_attend(struct peers *peers, void (*left)(struct request *request));
