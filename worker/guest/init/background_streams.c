#include "guest/init/background_streams.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/frame.h"

/* More than a pipe or a terminal holds. */
enum { MOST_READS_TO_DRAIN = 64 };

static void watch_output(void *context)
{
    struct background_output *output = context;
    alarm_clear(&output->retry);
    if (output->watch.fd >= 0 && !watch_set(&output->watch, EPOLLIN))
        watch_close(&output->watch);
}

/* If there is none, it stops watching until there may be. */
static size_t find_room(struct background_output *output)
{
    int64_t retry_ms = 0;
    size_t room = output_holds_room(&output->holds, &output->ring, clock_ms(), &retry_ms);
    if (room)
        return room;
    if (!alarm_set(&output->retry, retry_ms, watch_output, output))
        return SIZE_MAX;
    watch_remove(&output->watch);
    return 0;
}

/* Returns whether there may be more. A terminal ends with EIO. */
static bool read_once(struct background_output *output)
{
    static char bytes[FRAME_CHUNK];
    size_t room = find_room(output);
    if (!room)
        return false;
    ssize_t got = read(output->watch.fd, bytes, MIN(sizeof bytes, room));
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got > 0)
        output_ring_add(&output->ring, (struct span){bytes, (size_t)got});
    else
        watch_close(&output->watch);
    output->on_change(output->context);
    return got > 0;
}

static void on_readable(void *output)
{
    read_once(output);
}

void background_output_open(struct background_output *output, int fd)
{
    output->watch = (struct watch){.fd = fd, .on_ready = on_readable, .context = output};
    watch_output(output);
}

void background_output_hold(struct background_output *output, size_t reader, uint64_t from)
{
    if (!reader)
        return;
    output_holds_set(&output->holds, reader, from);
    if (output->retry.is_set)
        watch_output(output);
}

void background_output_release(struct background_output *output)
{
    output->holds = (struct output_holds){0};
    watch_output(output);
}

void background_output_drain(struct background_output *output)
{
    for (int i = 0; i < MOST_READS_TO_DRAIN && output->watch.fd >= 0; i++)
        if (!read_once(output))
            return;
}

void background_output_free(struct background_output *output)
{
    alarm_clear(&output->retry);
    watch_close(&output->watch);
    output_ring_free(&output->ring);
}

size_t background_input_backlog(const struct background_input *input)
{
    return input->backlog.len - input->sent;
}

static void drop_backlog(struct background_input *input)
{
    buf_free(&input->backlog);
    input->sent = 0;
}

void background_input_close(struct background_input *input)
{
    watch_close(&input->watch);
    drop_backlog(input);
}

/* False if the reader has gone. */
static bool write_once(struct background_input *input)
{
    ssize_t wrote =
        write(input->watch.fd, input->backlog.data + input->sent, background_input_backlog(input));
    input->sent += (size_t)MAX(wrote, 0);
    return wrote >= 0 || errno == EAGAIN;
}

static void feed(void *context)
{
    struct background_input *input = context;
    bool is_read = !background_input_backlog(input) || write_once(input);
    if (is_read && background_input_backlog(input)) {
        if (!watch_set(&input->watch, EPOLLOUT))
            background_input_close(input);
    } else if (!is_read || input->ends_after_backlog) {
        background_input_close(input);
    } else {
        watch_remove(&input->watch);
        drop_backlog(input);
    }
}

void background_input_open(struct background_input *input, int fd, bool is_terminal)
{
    *input = (struct background_input){
        .watch = {.fd = fd, .on_ready = feed, .context = input},
        .backlog.max = SIZE_MAX / 2,
        .is_terminal = is_terminal,
    };
}

bool background_input_add(struct background_input *input, struct span bytes)
{
    if (input->watch.fd < 0 || input->ends_after_backlog)
        return false;
    /* Not each time, or many small writes would each move a long backlog. */
    if (input->sent > background_input_backlog(input)) {
        buf_drop_front(&input->backlog, input->sent);
        input->sent = 0;
    }
    buf_add_span(&input->backlog, bytes);
    input->is_in_line = bytes.len && bytes.data[bytes.len - 1] != '\n';
    feed(input);
    return input->watch.fd >= 0;
}

void background_input_end(struct background_input *input)
{
    if (input->watch.fd < 0)
        return;
    if (input->is_terminal) {
        /* In the middle of a line, the first only hands that line over. */
        buf_add_text(&input->backlog, input->is_in_line ? "\4\4" : "\4");
        input->is_in_line = false;
    } else {
        input->ends_after_backlog = true;
    }
    feed(input);
}
