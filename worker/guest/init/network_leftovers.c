#include "guest/init/network_leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/routing_tables.h"

/* Time for a closed connection to deliver its last bytes to a distant host. */
enum { TCP_CLOSE_TIMEOUT_MS = 2000, TCP_CLOSE_POLL_MS = 5 };
enum { SUMMARY_BYTES = 2048 };

/* Counts a table's rows, but for its header and those that hold `except`, which may be NULL.
 * A kernel that lacks the protocol has no table. One that cannot be read counts as full. */
static size_t count_rows(const char *path, const char *except)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return errno == ENOENT ? 0 : SIZE_MAX;
    size_t count = 0;
    char row[512];
    for (bool is_header = true; fgets(row, sizeof row, table); is_header = false)
        if (!is_header && !(except && strstr(row, except)))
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
    static const char listening[] = ":0000 0A "; /* The remote port, then the state. */
    int64_t deadline_ms = clock_ms() + TCP_CLOSE_TIMEOUT_MS;
    while (count_rows("/proc/net/tcp", listening) || count_rows("/proc/net/tcp6", listening)) {
        if (clock_left_ms(deadline_ms) == 0)
            return false;
        clock_sleep_ms(TCP_CLOSE_POLL_MS);
    }
    return true;
}

/* What was there before the first job. The summaries stay open, since each reset reads them. */
static struct {
    bool is_noted, is_unchecked;
    int sockstat, interfaces;
    size_t unix_sockets, sockets;
    char traffic[SUMMARY_BYTES];
} baseline;

/* False if it cannot be read whole. */
static bool read_summary(int fd, char text[SUMMARY_BYTES])
{
    ssize_t got = pread(fd, text, SUMMARY_BYTES - 1, 0);
    text[MAX(got, 0)] = '\0';
    return got > 0 && got < SUMMARY_BYTES - 1;
}

/* The number after that label in /proc/net/sockstat, or `otherwise`. */
static size_t count_sockets(const char *label, size_t otherwise)
{
    char text[SUMMARY_BYTES];
    const char *at = read_summary(baseline.sockstat, text) ? strstr(text, label) : NULL;
    return at ? strtoul(at + strlen(label), NULL, 10) : otherwise;
}

/* Whether any interface has carried a packet since the last call. */
static bool has_had_traffic(void)
{
    char counters[SUMMARY_BYTES] = "";
    bool same =
        read_summary(baseline.interfaces, counters) && strcmp(counters, baseline.traffic) == 0;
    memcpy(baseline.traffic, counters, sizeof counters);
    return !same;
}

static void note_baseline(void)
{
    baseline.is_noted = true;
    baseline.sockstat = open("/proc/net/sockstat", O_RDONLY | O_CLOEXEC);
    baseline.interfaces = open("/proc/net/dev", O_RDONLY | O_CLOEXEC);
    baseline.unix_sockets = count_rows("/proc/net/unix", NULL);
    /* Not the kernel's total, which may still count a socket that the runtime has just closed. */
    baseline.sockets = baseline.unix_sockets + count_sockets("TCP: inuse", 0);
    has_had_traffic();
}

static bool check_sockets(bool had_traffic, struct error *err)
{
    /* The tables take milliseconds to read, and the total does not. */
    if (count_sockets("sockets: used", SIZE_MAX) == baseline.sockets)
        return true;
    /* A socket that was sent over itself stays, with its name and every file that was sent too,
     * until the kernel happens to collect it. */
    if (count_rows("/proc/net/unix", NULL) > baseline.unix_sockets)
        return error_set(err, ERR_SYSTEM, "a Unix socket outlived the job");
    if (had_traffic && !await_no_tcp_connections())
        return error_set(err, ERR_SYSTEM, "a TCP connection outlived the job");
    return true;
}

void network_stop_checking(void)
{
    baseline.is_unchecked = true;
}

bool network_check_clean(struct error *err)
{
    if (baseline.is_unchecked)
        return true;
    if (!baseline.is_noted) {
        note_baseline();
        return true;
    }
    bool had_traffic = has_had_traffic();
    if (!check_sockets(had_traffic, err))
        return false;
    if (had_traffic)
        return routing_tables_check_clean(err);
    return true;
}
