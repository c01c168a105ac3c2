#include "guest/init/output_streams.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_PAGES_AT_ONCE = 64 };

struct output_streams output_streams_begin(struct frame_stream *worker, struct run *run,
                                           struct process *process)
{
    size_t tail_max = 2 * run->request.tail_bytes;
    struct output_streams output = {
        .worker = worker,
        .run = run,
        .fds = process->fds + STDOUT_FILENO,
        .tails = {{.max = tail_max}, {.max = tail_max}},
        .order.signals = -1,
        .reader.kernel_place = run->kernel_place,
    };
    /* What a session's threads have printed since its last turn is dropped. */
    if (run->request.kind == RUN_TURN && stdout_reader_hold(&output.reader))
        stdout_reader_take(&output.reader, 0);
    return output;
}

static enum frame_type stream_frame(int stream)
{
    return stream == 0 ? FRAME_STDOUT : FRAME_STDERR;
}

/* Past the forwarded part, output is dropped here, where the job pays for the work, and not in
 * the engine or the worker. */
static void forward(struct output_streams *output, int stream, struct span bytes)
{
    uint64_t *total = &output->run->report.stream_bytes[stream];
    uint64_t max_bytes = stream == 0 ? output->run->request.max_stdout_bytes : 0;
    /* How much more gets written before the stop is chance, and must not show in a result. */
    if (max_bytes)
        bytes.len = MIN(bytes.len, max_bytes + 1 - *total);
    if (bytes.len == 0)
        return;
    uint64_t wanted = output->run->request.forward_bytes[stream];
    size_t forwarded = MIN(bytes.len, wanted - MIN(*total, wanted));
    frame_stream_send_chunks(output->worker, stream_frame(stream),
                             (struct span){bytes.data, forwarded});
    buf_add_rolling(&output->tails[stream],
                    (struct span){bytes.data + forwarded, bytes.len - forwarded});
    *total += bytes.len;
}

size_t output_streams_read(struct output_streams *output, int stream)
{
    static char chunk[FRAME_CHUNK];
    ssize_t got = read(output->fds[stream], chunk, sizeof chunk);
    if (got == 0)
        fd_release(&output->fds[stream]);
    if (got <= 0)
        return 0;
    if (stream == 0)
        output->stdout_pipe_bytes += (uint64_t)got;
    forward(output, stream, (struct span){chunk, (size_t)got});
    return (size_t)got;
}

void output_streams_read_in_order(struct output_streams *output)
{
    size_t page = (size_t)getpagesize();
    for (int stream; (stream = write_order_next(&output->order)) >= 0;) {
        /* A long write is cut into packets of a page. */
        for (size_t got = page, left = MAX_PAGES_AT_ONCE; got == page && left; left--)
            got = output_streams_read(output, stream);
    }
}

/* Only what is there now, since a background process may write for ever. */
static void read_waiting(struct output_streams *output, int stream)
{
    int waiting = 0;
    ioctl(output->fds[stream], FIONREAD, &waiting);
    for (size_t got = 1; waiting > 0 && got; waiting -= (int)got)
        got = output_streams_read(output, stream);
}

void output_streams_take_buffered(struct output_streams *output)
{
    /* A run with a peer has no buffer, or one that it has made to get round the window. */
    if (output->run->request.peer || !stdout_reader_hold(&output->reader))
        return;
    output_streams_read_in_order(output);
    write_order_end(&output->order);
    read_waiting(output, 0);
    forward(output, 0, stdout_reader_take(&output->reader, output->stdout_pipe_bytes));
}

void output_streams_end(struct output_streams *output, bool has_died)
{
    output_streams_read_in_order(output);
    write_order_end(&output->order);
    read_waiting(output, 0);
    output_streams_take_buffered(output);
    if (has_died)
        forward(output, 0,
                stdout_reader_take_from_dead(&output->reader, output->stdout_pipe_bytes));
    stdout_reader_close(&output->reader);
    read_waiting(output, 1);
    for (int stream = 0; stream < 2; stream++) {
        frame_stream_send_chunks(output->worker, stream_frame(stream),
                                 buf_span(&output->tails[stream]));
        buf_free(&output->tails[stream]);
    }
}
