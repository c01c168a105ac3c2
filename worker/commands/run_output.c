#include "commands/run_output.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "commands/command.h"
#include "commands/output_merger.h"
#include "commands/run_save_files.h"
#include "common/json.h"
#include "common/thread.h"
#include "common/utf8.h"

enum { MAX_FINDINGS_SHOWN = 20, READER_TIMEOUT_MS = 1000 };

struct output_writer {
    int interrupts;
    bool given_up[STREAM_COUNT];
    int write_error; /* The errno of the first write to standard output that failed. */
    bool in_mid_line;
};

/* A reader that has stopped reading must not keep Ctrl-C from cancelling the job. */
static bool await_reader(const struct output_writer *writer, int fd)
{
    struct pollfd watched[] = {{fd, POLLOUT, 0}, {writer->interrupts, POLLIN, 0}};
    poll(watched, ARRAY_LEN(watched), -1);
    return !watched[1].revents || poll(watched, 1, READER_TIMEOUT_MS) != 0;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static bool write_stream(struct output_writer *writer, int stream, struct span bytes)
{
    int fd = stream == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
    for (size_t at = 0; at < bytes.len && !writer->given_up[stream]; at += PIPE_BUF) {
        if (!await_reader(writer, fd))
            writer->given_up[stream] = true;
        else if (!fd_write_all(fd, (struct span){bytes.data + at, MIN(bytes.len - at, PIPE_BUF)}))
            return false;
    }
    return true;
}

static void show(void *context, int stream, struct span bytes)
{
    struct output_writer *writer = context;
    bool written = write_stream(writer, stream, bytes);
    if (stream != STREAM_STDOUT || !bytes.len)
        return;
    writer->in_mid_line = bytes.data[bytes.len - 1] != '\n';
    if (!written && !writer->write_error) {
        writer->write_error = errno;
        kill(getpid(), SIGTERM); /* Nobody would see the rest, so cancel as for Ctrl-C. */
    }
}

static void print_restart(void *context __attribute__((unused)))
{
    print_note("the job started again, and so does its output");
}

static void print_notes(const struct output_merger *merger, struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    for (int i = 0; i < STREAM_COUNT; i++)
        if (merger->streams[i].cut)
            print_note("the middle of %s was cut; --output-bytes sets how much is kept",
                       i == STREAM_STDOUT ? "stdout" : "stderr");
    size_t count = 0;
    if (span_is(json_get(result, "status"), "\"rejected\""))
        for (struct json_members it = {.rest = json_get(result, "findings")};
             json_next(&it) && count++ < MAX_FINDINGS_SHOWN;)
            print_note("line %.0f: %s", json_number(json_get(it.value, "line")),
                       json_string(json_get(it.value, "message"), &arena).data ?: "");
    const char *message = json_string(json_get(json_get(result, "error"), "message"), &arena).data;
    if (message)
        print_note("%s: %s", json_string(json_get(result, "status"), &arena).data ?: "", message);
    if (span_is(json_get(result, "state_lost"), "true"))
        print_note("the interpreter restarted: its variables are gone, and the files stay");
}

static void print_result(struct output_merger *merger, struct output_writer *writer,
                         struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    struct span value = json_string(json_get(result, "value"), &arena);
    output_merger_finish(merger, result);
    if (value.data) {
        show(writer, STREAM_STDOUT, span_of(writer->in_mid_line ? "\n" : ""));
        show(writer, STREAM_STDOUT, value);
        show(writer, STREAM_STDOUT, span_of("\n"));
    }
    if (writer->write_error != EPIPE)
        print_notes(merger, result);
}

static int exit_code_of(struct span result)
{
    struct span code = json_get(result, "exit_code");
    return json_type_of(code) == JSON_NUMBER ? (int)json_number(code) : EXIT_NOT_RUN;
}

int run_and_show(struct job_sender *sender, struct buf *job,
                 const struct output_options *output_options, struct buf *result)
{
    interrupts_defer();
    struct output_writer writer = {.interrupts = output_options->interrupts};
    AUTO_OUTPUT_MERGER struct output_merger merger = {show, print_restart, .context = &writer};
    struct output_listener listener = {output_merger_add, &merger};
    struct error err = {0};
    bool streamed = !output_options->json && !output_options->no_stream;
    bool ok = job_sender_send(sender, job, streamed ? &listener : NULL, result, &err);
    if (ok && output_options->json) {
        AUTO_BUF struct buf line = {.max = 3 * result->len};
        utf8_add_json_escaped(&line, buf_span(result));
        show(&writer, STREAM_STDOUT, buf_span(&line));
        show(&writer, STREAM_STDOUT, span_of("\n"));
    } else if (ok) {
        print_result(&merger, &writer, buf_span(result));
    }
    if (!ok)
        print_note("%s", err.message);
    ok = ok && (!output_options->save || save_files(buf_span(result), output_options->save));
    if (writer.write_error == EPIPE)
        return 128 + SIGPIPE;
    if (writer.write_error) {
        errno = writer.write_error;
        print_note("cannot write the output: %m");
        return EXIT_NOT_RUN;
    }
    if (fd_wait_readable(output_options->interrupts, 0))
        return 128 + SIGINT;
    return ok ? exit_code_of(buf_span(result)) : EXIT_NOT_RUN;
}
