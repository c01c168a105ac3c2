/* Carries connections over the attach stream. init and the worker each run one end, with a socket
 * for each connection. Neither trusts the other: a window bounds what a connection may buffer. */
#pragma once

#include <poll.h>

#include "guest/frame.h"

enum { TUNNEL_CHANNELS = 128, TUNNEL_WINDOW = 64 * 1024 };
/* For all connections together, and less than the engine's pipes hold. Both ends block when they
 * write, so with more on its way in each direction, each would wait for the other to read. */
enum { TUNNEL_TRANSIT = 128 * 1024 };

/* Starts each tunnel frame. */
struct tunnel_header {
    uint32_t id;
    uint32_t bytes; /* For FRAME_TUNNEL_ACK. With the id 0, they have left TUNNEL_TRANSIT. */
};

struct channel {
    uint32_t id; /* 0 if it is free. */
    int fd;
    struct buf inbound;
    size_t unacknowledged, to_acknowledge;
    bool read_ended, other_side_ended, write_failed;
};

/* Start with `send` and `context` set. */
struct tunnel {
    void (*send)(void *context, enum frame_type type, struct span head, struct span rest);
    void *context;
    struct channel channels[TUNNEL_CHANNELS];
    size_t in_transit, arrived;
    size_t last_read; /* Connections take turns. */
};

bool tunnel_has_free_channel(const struct tunnel *tunnel);
/* Takes the non-blocking socket over. A channel must be free, and the id must not be 0. */
void tunnel_add(struct tunnel *tunnel, uint32_t id, int fd);
void tunnel_send_header(const struct tunnel *tunnel, enum frame_type type,
                        struct tunnel_header note);

bool frame_is_for_tunnel(const struct frame *frame);
/* For any tunnel frame but OPEN. It sends nothing, and ignores connections that have ended. */
void tunnel_take(struct tunnel *tunnel, struct frame *frame);

/* The first sends the acknowledgements that are due, and says what to poll. The second acts on
 * what the poll found. */
void tunnel_prepare_poll(struct tunnel *tunnel, struct pollfd watched[TUNNEL_CHANNELS]);
void tunnel_serve(struct tunnel *tunnel, const struct pollfd watched[TUNNEL_CHANNELS]);

/* Sends nothing: both ends do this when a job is over. */
void tunnel_close_all(struct tunnel *tunnel);
