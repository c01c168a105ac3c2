#include "guest/tunnel.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>

static size_t place_of(const struct tunnel *tunnel, uint32_t id)
{
    size_t place = 0;
    while (place < TUNNEL_CHANNELS && tunnel->channels[place].id != id)
        place++;
    return place;
}

bool tunnel_has_room(const struct tunnel *tunnel)
{
    return place_of(tunnel, 0) < TUNNEL_CHANNELS;
}

void tunnel_add(struct tunnel *tunnel, uint32_t id, int fd)
{
    tunnel->channels[place_of(tunnel, 0)] = (struct channel){id, fd, .inbound.max = TUNNEL_WINDOW};
}

void tunnel_send_note(const struct tunnel *tunnel, enum frame_type type, struct tunnel_note note)
{
    tunnel->send(tunnel->context, type, SPAN_OF_STRUCT(note), (struct span){0});
}

static void close_channel(struct channel *channel)
{
    fd_release(&channel->fd);
    buf_free(&channel->inbound);
    channel->id = 0;
}

static void settle(struct channel *channel)
{
    if (!channel->peer_ended || channel->inbound.len)
        return;
    shutdown(channel->fd, SHUT_WR);
    if (channel->read_ended)
        close_channel(channel);
}

bool frame_is_for_tunnel(const struct frame *frame)
{
    return frame->type >= FRAME_TUNNEL_OPEN && frame->type <= FRAME_TUNNEL_CLOSE;
}

void tunnel_take(struct tunnel *tunnel, struct frame *frame)
{
    struct tunnel_note note = {0};
    if (!frame_take_struct(frame, &note, sizeof note) || note.id == 0 ||
        place_of(tunnel, note.id) == TUNNEL_CHANNELS)
        return;
    struct channel *channel = &tunnel->channels[place_of(tunnel, note.id)];
    if (frame->type == FRAME_TUNNEL_ACK) {
        channel->unacknowledged -= MIN(note.bytes, channel->unacknowledged);
    } else if (frame->type == FRAME_TUNNEL_END) {
        channel->peer_ended = true;
        settle(channel);
    } else if (frame->type != FRAME_TUNNEL_DATA ||
               !buf_add_span(&channel->inbound, frame->payload)) {
        close_channel(channel);
    }
}

void tunnel_watch(const struct tunnel *tunnel, struct pollfd watched[TUNNEL_CHANNELS])
{
    for (size_t i = 0; i < TUNNEL_CHANNELS; i++) {
        const struct channel *channel = &tunnel->channels[i];
        bool reads = !channel->read_ended && channel->unacknowledged < TUNNEL_WINDOW;
        short events = (short)((reads ? POLLIN : 0) | (channel->inbound.len ? POLLOUT : 0));
        watched[i] = (struct pollfd){channel->id && events ? channel->fd : -1, events, 0};
    }
}

static void read_channel(const struct tunnel *tunnel, struct channel *channel)
{
    char bytes[TUNNEL_WINDOW];
    struct tunnel_note note = {.id = channel->id};
    ssize_t got = recv(channel->fd, bytes, TUNNEL_WINDOW - channel->unacknowledged, MSG_DONTWAIT);
    if (got > 0) {
        channel->unacknowledged += (size_t)got;
        tunnel->send(tunnel->context, FRAME_TUNNEL_DATA, SPAN_OF_STRUCT(note),
                     (struct span){bytes, (size_t)got});
    } else if (got == 0 || errno != EAGAIN) {
        channel->read_ended = true;
        tunnel_send_note(tunnel, FRAME_TUNNEL_END, note);
    }
}

/* A socket that takes no more may still have its last words to read, such as a refusal. */
static void write_channel(const struct tunnel *tunnel, struct channel *channel)
{
    struct buf *inbound = &channel->inbound;
    ssize_t sent = send(channel->fd, inbound->data, inbound->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return;
    channel->write_failed |= sent < 0;
    size_t done = sent < 0 ? inbound->len : (size_t)sent;
    buf_drop_front(inbound, done);
    tunnel_send_note(tunnel, FRAME_TUNNEL_ACK, (struct tunnel_note){channel->id, (uint32_t)done});
}

void tunnel_serve(struct tunnel *tunnel, const struct pollfd watched[TUNNEL_CHANNELS])
{
    for (size_t i = 0; i < TUNNEL_CHANNELS; i++) {
        struct channel *channel = &tunnel->channels[i];
        if (!watched[i].revents || !channel->id)
            continue;
        if (watched[i].events & POLLIN)
            read_channel(tunnel, channel);
        if (channel->inbound.len)
            write_channel(tunnel, channel);
        if (channel->write_failed && channel->read_ended) {
            tunnel_send_note(tunnel, FRAME_TUNNEL_CLOSE, (struct tunnel_note){.id = channel->id});
            close_channel(channel);
        } else {
            settle(channel);
        }
    }
}

void tunnel_close_all(struct tunnel *tunnel)
{
    for (size_t i = 0; i < TUNNEL_CHANNELS; i++)
        if (tunnel->channels[i].id)
            close_channel(&tunnel->channels[i]);
}
