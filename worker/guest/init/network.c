#include "guest/init/network.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/buf.h"
#include "common/clock.h"
#include "guest/init/routes.h"

/* Time for a closed connection to deliver its last bytes to a distant host. */
enum { TCP_CLOSE_TIMEOUT_MS = 2000, TCP_CLOSE_POLL_MS = 5 };

/* Counts a table's rows, but for its heading and those that hold `except`, which may be NULL.
 * A kernel that lacks the protocol has no table. One that cannot be read counts as full. */
static size_t count_rows(const char *path, const char *except)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return errno == ENOENT ? 0 : SIZE_MAX;
    size_t count = 0;
    char row[512];
    for (bool is_heading = true; fgets(row, sizeof row, table); is_heading = false)
        if (!is_heading && !(except && strstr(row, except)))
            count++;
    if (ferror(table))
        count = SIZE_MAX;
    fclose(table);
    return count;
}

/* A connection outlives its process while it has bytes to send, and so does half a handshake.
 * A listener does not, so those that remain are init's or the engine's. */
static bool await_no_tcp_connections(void)
{
    static const char listening[] = ":0000 0A "; /* The peer's port, then the state. */
    int64_t deadline_ms = clock_ms() + TCP_CLOSE_TIMEOUT_MS;
    while (count_rows("/proc/net/tcp", listening) || count_rows("/proc/net/tcp6", listening)) {
        if (clock_left_ms(deadline_ms) == 0)
            return false;
        clock_sleep_ms(TCP_CLOSE_POLL_MS);
    }
    return true;
}

/* Whether any interface has carried a packet since the last call. */
static bool has_had_traffic(void)
{
    static struct buf earlier;
    struct buf counters = {.max = 16 * KIB};
    bool same = buf_read_file(&counters, "/proc/net/dev") &&
                strcmp(buf_text(&counters), buf_text(&earlier)) == 0;
    buf_free(&earlier);
    earlier = counters;
    return !same;
}

static bool is_unchecked;

void network_stop_checking(void)
{
    is_unchecked = true;
}

bool network_check_clean(struct error *err)
{
    static bool has_baseline;
    static size_t own_unix_sockets;
    if (is_unchecked)
        return true;
    size_t unix_sockets = count_rows("/proc/net/unix", NULL);
    bool had_traffic = has_had_traffic();
    if (!has_baseline) {
        has_baseline = true;
        own_unix_sockets = unix_sockets;
        return true;
    }
    /* A socket that was sent over itself stays, with its name and every file that was sent too,
     * until the kernel happens to collect it. */
    if (unix_sockets > own_unix_sockets)
        return error_set(err, ERR_SYSTEM, "a Unix socket outlived the job");
    /* The rest takes a packet to make, and milliseconds to look for. */
    if (!had_traffic)
        return true;
    if (!await_no_tcp_connections())
        return error_set(err, ERR_SYSTEM, "a TCP connection outlived the job");
    return routes_check_clean(err);
}
