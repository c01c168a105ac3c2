/* The input is the tunnel frames of a hostile init. Each connection leads to a socket pair, whose
 * far end sends back what it gets. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "guest/tunnel.h"
#include "tests/fuzz/support.h"

struct connection {
    uint32_t id;
    int near, far;
    struct buf sent; /* By init. */
    size_t acknowledged, returned;
};

struct fixture {
    struct tunnel tunnel;
    struct connection connections[TUNNEL_CHANNELS];
    size_t count;
};

static struct connection *find(struct fixture *fixture, uint32_t id)
{
    for (size_t i = 0; i < fixture->count; i++)
        if (fixture->connections[i].id == id)
            return &fixture->connections[i];
    return NULL;
}

/* What comes back on a connection is what was sent on that one, in order. */
static void take_answer(void *context, enum frame_type type, struct span head, struct span rest)
{
    struct tunnel_header note;
    REQUIRE(frame_take_struct(&(struct frame){.type = type, .payload = head}, &note, sizeof note));
    if (type == FRAME_TUNNEL_ACK && note.id == 0)
        return; /* For the tunnel as a whole. */
    struct connection *connection = find(context, note.id);
    REQUIRE(connection);
    struct span awaited = buf_span(&connection->sent);
    take_bytes(&awaited, connection->returned);
    REQUIRE(begins_with(awaited, rest));
    connection->returned += rest.len;
    if (type == FRAME_TUNNEL_ACK)
        connection->acknowledged += note.bytes;
    REQUIRE(connection->acknowledged <= connection->sent.len);
}

static void open_connection(struct fixture *fixture, uint32_t id)
{
    int ends[2];
    if (id == 0 || find(fixture, id) || fixture->count == TUNNEL_CHANNELS)
        return;
    REQUIRE(tunnel_has_free_channel(&fixture->tunnel));
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    fixture->connections[fixture->count++] =
        (struct connection){.id = id, .near = ends[0], .far = ends[1], .sent.max = MIB};
    tunnel_add(&fixture->tunnel, id, ends[0]);
}

static void take(struct fixture *fixture, struct frame frame)
{
    struct frame rest = frame;
    struct tunnel_header note = {0};
    bool has_note = frame_take_struct(&rest, &note, sizeof note);
    struct connection *connection = has_note ? find(fixture, note.id) : NULL;
    if (connection && frame.type == FRAME_TUNNEL_DATA)
        buf_add_span(&connection->sent, rest.payload);
    if (frame.type == FRAME_TUNNEL_OPEN)
        open_connection(fixture, note.id);
    else
        tunnel_take(&fixture->tunnel, &frame);
}

static void serve(struct fixture *fixture)
{
    for (size_t i = 0; i < fixture->count; i++) {
        int far = fixture->connections[i].far;
        char bytes[4096];
        ssize_t got = read(far, bytes, sizeof bytes);
        if (got > 0)
            send(far, bytes, (size_t)got, MSG_NOSIGNAL);
        else if (got == 0)
            shutdown(far, SHUT_WR);
    }
    struct pollfd watched[TUNNEL_CHANNELS];
    tunnel_prepare_poll(&fixture->tunnel, watched);
    poll(watched, TUNNEL_CHANNELS, 0);
    tunnel_serve(&fixture->tunnel, watched);
    for (size_t i = 0; i < TUNNEL_CHANNELS; i++)
        REQUIRE(fixture->tunnel.channels[i].unacknowledged <= TUNNEL_WINDOW);
}

void fuzz(struct span input)
{
    struct fixture fixture = {.tunnel = {.send = take_answer, .context = &fixture}};
    /* A frame of any other type lets the sockets move. */
    for (struct frame frame; frame_take(&input, &frame) == FRAME_WHOLE;)
        if (frame_is_for_tunnel(&frame))
            take(&fixture, frame);
        else
            serve(&fixture);
    tunnel_close_all(&fixture.tunnel);
    /* These first, since one may have the number of a near end that was closed earlier. */
    for (size_t i = 0; i < fixture.count; i++)
        close(fixture.connections[i].far);
    for (size_t i = 0; i < fixture.count; i++) {
        REQUIRE(fcntl(fixture.connections[i].near, F_GETFD) < 0);
        buf_free(&fixture.connections[i].sent);
    }
}
