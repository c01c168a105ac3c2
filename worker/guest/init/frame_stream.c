#include "guest/init/frame_stream.h"

#include <unistd.h>

#include "common/clock.h"

enum { GATHER_MS = 10 };

struct link link_create(void)
{
    return (struct link){.in.max = 2 * FRAME_MAX_PAYLOAD, .out.max = 2 * FRAME_MAX_PAYLOAD};
}

void link_read(struct link *link)
{
    buf_drop_front(&link->in, link->taken);
    link->taken = 0;
    char *room = buf_reserve(&link->in, FRAME_CHUNK);
    ssize_t got = room ? read(STDIN_FILENO, room, FRAME_CHUNK) : -1;
    if (got > 0)
        buf_commit(&link->in, (size_t)got);
    else
        link->closed = true;
}

bool link_take(struct link *link, struct frame *frame)
{
    struct span rest = {buf_text(&link->in) + link->taken, link->in.len - link->taken};
    enum frame_scan scan = frame_take(&rest, frame);
    link->taken = link->in.len - rest.len;
    link->closed |= scan == FRAME_MALFORMED;
    return scan == FRAME_WHOLE;
}

bool link_await(struct link *link, struct frame *frame)
{
    link_flush(link);
    while (!link->closed) {
        if (link_take(link, frame))
            return true;
        link_read(link);
    }
    return false;
}

void link_send(struct link *link, enum frame_type type, struct span head, struct span rest)
{
    if (link->out.len == 0)
        link->flush_by_ms = clock_ms() + GATHER_MS;
    frame_add(&link->out, type, head, rest);
    if (link->out.len >= FRAME_CHUNK)
        link_flush(link);
}

void link_send_chunks(struct link *link, enum frame_type type, struct span bytes)
{
    for (size_t at = 0; at < bytes.len; at += FRAME_CHUNK)
        link_send(link, type, (struct span){0},
                  (struct span){bytes.data + at, MIN(FRAME_CHUNK, bytes.len - at)});
}

void link_flush(struct link *link)
{
    if (!fd_write_all(STDOUT_FILENO, buf_span(&link->out)))
        link->closed = true;
    buf_truncate(&link->out, 0);
}
