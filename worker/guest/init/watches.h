/* Descriptors that a session's init attends to both during turns and between them. */
#pragma once

#include "common/base.h"

/* It must stay where it is until it is removed. */
struct watch {
    int fd;
    void (*on_ready)(void *context); /* Must not block. */
    void *context;
};

/* `events` are epoll's. It may be called again to change them. */
MUST_CHECK bool watch_set(struct watch *watch, uint32_t events);
/* Call it before the descriptor is closed. */
void watch_remove(const struct watch *watch);
/* Removes it and closes its descriptor, unless that is -1. */
void watch_close(struct watch *watch);

/* Readable when watches_serve has work, or -1 if nothing has been watched. */
int watches_fd(void);
void watches_serve(void);
