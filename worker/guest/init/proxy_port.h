/* The port that programs take for an HTTP proxy. init reads nothing of what passes: the worker
 * is the proxy. */
#pragma once

#include "guest/init/frame_stream.h"
#include "guest/tunnel.h"

struct proxy {
    int listener; /* -1 if the container has no proxy. */
    uint32_t last_id;
    struct tunnel tunnel;
};

enum { PROXY_WATCHED = TUNNEL_CHANNELS + 1 };

MUST_CHECK bool proxy_listen(struct proxy *proxy, struct frame_stream *worker, struct error *err);
/* Says what to poll, and returns how many entries that took. */
size_t proxy_watch(struct proxy *proxy, struct pollfd watched[PROXY_WATCHED]);
void proxy_serve(struct proxy *proxy, const struct pollfd watched[PROXY_WATCHED]);
/* Drops every connection, also those that were never accepted. */
void proxy_reset(struct proxy *proxy);
