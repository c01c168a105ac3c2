/* Both ends of a tunnel, joined by two buffers, with a socket pair for each program and server. */
#include <sys/socket.h>
#include <unistd.h>

#include "guest/tunnel.h"
#include "tests/unit/support.h"

enum { CONNECTIONS = 12, BYTES_EACH = 3 * TUNNEL_WINDOW + 7 };

struct end {
    struct tunnel tunnel;
    struct buf wire; /* What it has sent, and the other has not taken. */
    int peers[CONNECTIONS];
    size_t written[CONNECTIONS], received[CONNECTIONS];
};

static void put_on_wire(void *wire, enum frame_type type, struct span head, struct span rest)
{
    frame_add(wire, type, head, rest);
    assert_in_range(((struct buf *)wire)->len, 0, TUNNEL_TRANSIT + KIB);
}

static void open_end(struct end *end)
{
    *end =
        (struct end){.tunnel = {.send = put_on_wire, .context = &end->wire}, .wire.max = 4 * MIB};
    for (uint32_t i = 0; i < CONNECTIONS; i++) {
        int pair[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
        tunnel_add(&end->tunnel, i + 1, pair[0]);
        end->peers[i] = pair[1];
    }
}

static char byte_at(size_t connection, size_t offset)
{
    return (char)(connection + offset % 251);
}

static void write_some(struct end *end, size_t i)
{
    char bytes[16 * KIB];
    size_t most = 1 + random_below(sizeof bytes);
    size_t len = MIN(most, BYTES_EACH - end->written[i]);
    for (size_t at = 0; at < len; at++)
        bytes[at] = byte_at(i, end->written[i] + at);
    ssize_t sent = len ? write(end->peers[i], bytes, len) : shutdown(end->peers[i], SHUT_WR);
    end->written[i] += (size_t)MAX(sent, 0);
}

static void read_some(struct end *end, size_t i)
{
    char bytes[16 * KIB];
    ssize_t got = read(end->peers[i], bytes, 1 + random_below(sizeof bytes));
    for (ssize_t at = 0; at < got; at++)
        if (bytes[at] != byte_at(i, end->received[i]++))
            fail_msg("connection %zu differs at %zu", i, end->received[i]);
    if (got == 0)
        assert_int_equal(end->received[i], BYTES_EACH);
}

/* Connections below `first_reader` are never read. */
static void step(struct end *end, struct end *other, size_t first_reader)
{
    for (size_t i = 0; i < CONNECTIONS; i++) {
        write_some(end, i);
        if (i >= first_reader)
            read_some(end, i);
    }
    struct span rest = buf_span(&other->wire);
    for (struct frame frame; random_below(8) && frame_take(&rest, &frame) == FRAME_WHOLE;)
        tunnel_take(&end->tunnel, &frame);
    buf_drop_front(&other->wire, other->wire.len - rest.len);
    struct pollfd watched[TUNNEL_CHANNELS];
    tunnel_prepare_poll(&end->tunnel, watched);
    poll(watched, TUNNEL_CHANNELS, 0);
    tunnel_serve(&end->tunnel, watched);
}

static bool is_done(const struct end *end, size_t first)
{
    for (size_t i = first; i < CONNECTIONS; i++)
        if (end->received[i] < BYTES_EACH || end->tunnel.channels[i].id)
            return false;
    return true;
}

static void run(struct end ends[2], size_t first_reader)
{
    for (int round = 0; !is_done(&ends[0], first_reader) || !is_done(&ends[1], first_reader);
         round++) {
        size_t which = random_below(2);
        assert_in_range(round, 0, 20000);
        step(&ends[which], &ends[!which], first_reader);
    }
}

TEST(all_bytes_arrive_with_little_in_transit_and_a_stalled_reader_holds_up_no_other)
{
    static struct end ends[2];
    open_end(&ends[0]);
    open_end(&ends[1]);
    run(ends, CONNECTIONS / 2);
    run(ends, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            all_bytes_arrive_with_little_in_transit_and_a_stalled_reader_holds_up_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
