#include "guest/tunnel.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>

/* What a frame counts for in transit besides its bytes, so that tiny ones are bounded too. */
enum { FRAME_COST = 256 };

static size_t index_of(const struct tunnel *tunnel, uint32_t id)
{
    size_t index = 0;
    while (index < TUNNEL_CHANNELS && tunnel->channels[index].id != id)
        index++;
    return index;
}

bool tunnel_has_free_channel(const struct tunnel *tunnel)
{
    return index_of(tunnel, 0) < TUNNEL_CHANNELS;
}

void tunnel_add(struct tunnel *tunnel, uint32_t id, int fd)
{
    tunnel->channels[index_of(tunnel, 0)] =
        (struct channel){.id = id, .fd = fd, .inbound.max = TUNNEL_WINDOW};
}

void tunnel_send_header(const struct tunnel *tunnel, enum frame_type type,
                        struct tunnel_header note)
{
    tunnel->send(tunnel->context, type, SPAN_OF_STRUCT(note), (struct span){0});
}

static void close_channel(struct channel *channel)
{
    fd_release(&channel->fd);
    buf_free(&channel->inbound);
    channel->id = 0;
}

static void finish_if_drained(struct channel *channel)
{
    if (!channel->other_side_ended || channel->inbound.len)
        return;
    shutdown(channel->fd, SHUT_WR);
    if (channel->read_ended)
        close_channel(channel);
}

bool frame_is_for_tunnel(const struct frame *frame)
{
    return frame->type >= FRAME_TUNNEL_OPEN && frame->type <= FRAME_TUNNEL_CLOSE;
}

/* A socket that takes no more may still have something to read, such as a refusal. */
static void write_channel(struct channel *channel)
{
    struct buf *inbound = &channel->inbound;
    ssize_t sent = send(channel->fd, inbound->data, inbound->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return;
    if (sent < 0)
        channel->write_failed = true;
    size_t done = sent < 0 ? inbound->len : (size_t)sent;
    buf_drop_front(inbound, done);
    channel->to_acknowledge += done;
}

static void take_for_channel(struct channel *channel, const struct frame *frame, size_t bytes)
{
    if (frame->type == FRAME_TUNNEL_ACK) {
        channel->unacknowledged -= MIN(bytes, channel->unacknowledged);
    } else if (frame->type == FRAME_TUNNEL_END) {
        channel->other_side_ended = true;
        finish_if_drained(channel);
    } else if (frame->type == FRAME_TUNNEL_DATA &&
               buf_add_span(&channel->inbound, frame->payload)) {
        write_channel(channel);
    } else {
        close_channel(channel);
    }
}

void tunnel_take(struct tunnel *tunnel, struct frame *frame)
{
    struct tunnel_header note = {0};
    if (!frame_take_struct(frame, &note, sizeof note))
        return;
    if (frame->type == FRAME_TUNNEL_DATA)
        tunnel->arrived += frame->payload.len + FRAME_COST;
    size_t index = index_of(tunnel, note.id);
    if (note.id && index < TUNNEL_CHANNELS)
        take_for_channel(&tunnel->channels[index], frame, note.bytes);
    else if (!note.id && frame->type == FRAME_TUNNEL_ACK)
        tunnel->in_transit -= MIN(note.bytes, tunnel->in_transit);
}

/* A quarter at a time: a sender never waits for less. */
static void acknowledge(const struct tunnel *tunnel, uint32_t id, size_t *bytes, size_t window)
{
    if (*bytes < window / 4)
        return;
    tunnel_send_header(tunnel, FRAME_TUNNEL_ACK,
                       (struct tunnel_header){.id = id, .bytes = (uint32_t)*bytes});
    *bytes = 0;
}

static void acknowledge_or_close(const struct tunnel *tunnel, struct channel *channel)
{
    if (channel->write_failed && channel->read_ended) {
        tunnel_send_header(tunnel, FRAME_TUNNEL_CLOSE, (struct tunnel_header){.id = channel->id});
        close_channel(channel);
    } else {
        acknowledge(tunnel, channel->id, &channel->to_acknowledge, TUNNEL_WINDOW);
    }
}

static size_t readable_bytes(const struct tunnel *tunnel, const struct channel *channel)
{
    if (channel->read_ended || tunnel->in_transit >= TUNNEL_TRANSIT)
        return 0;
    return MIN(TUNNEL_WINDOW - channel->unacknowledged, TUNNEL_TRANSIT - tunnel->in_transit);
}

void tunnel_prepare_poll(struct tunnel *tunnel, struct pollfd watched[TUNNEL_CHANNELS])
{
    acknowledge(tunnel, 0, &tunnel->arrived, TUNNEL_TRANSIT);
    for (size_t i = 0; i < TUNNEL_CHANNELS; i++) {
        struct channel *channel = &tunnel->channels[i];
        if (channel->id)
            acknowledge_or_close(tunnel, channel);
        short events = (short)((readable_bytes(tunnel, channel) ? POLLIN : 0) |
                               (channel->inbound.len ? POLLOUT : 0));
        watched[i] =
            (struct pollfd){.fd = channel->id && events ? channel->fd : -1, .events = events};
    }
}

static void read_channel(struct tunnel *tunnel, struct channel *channel)
{
    char bytes[TUNNEL_WINDOW];
    struct tunnel_header note = {.id = channel->id};
    ssize_t got = recv(channel->fd, bytes, readable_bytes(tunnel, channel), MSG_DONTWAIT);
    if (got > 0) {
        channel->unacknowledged += (size_t)got;
        tunnel->in_transit += (size_t)got + FRAME_COST;
        tunnel->send(tunnel->context, FRAME_TUNNEL_DATA, SPAN_OF_STRUCT(note),
                     (struct span){bytes, (size_t)got});
    } else if (got == 0 || errno != EAGAIN) {
        channel->read_ended = true;
        tunnel_send_header(tunnel, FRAME_TUNNEL_END, note);
    }
}

void tunnel_serve(struct tunnel *tunnel, const struct pollfd watched[TUNNEL_CHANNELS])
{
    size_t first = tunnel->last_read + 1;
    for (size_t i = first; i < first + TUNNEL_CHANNELS; i++) {
        size_t index = i % TUNNEL_CHANNELS;
        struct channel *channel = &tunnel->channels[index];
        if (!watched[index].revents || !channel->id)
            continue;
        if (readable_bytes(tunnel, channel)) {
            read_channel(tunnel, channel);
            tunnel->last_read = index;
        }
        if (channel->inbound.len)
            write_channel(channel);
        finish_if_drained(channel);
    }
}

void tunnel_close_all(struct tunnel *tunnel)
{
    for (size_t i = 0; i < TUNNEL_CHANNELS; i++)
        if (tunnel->channels[i].id)
            close_channel(&tunnel->channels[i]);
    tunnel->in_transit = tunnel->arrived = 0;
}
