#include "commands/run_output.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "client/output_merger.h"
#include "client/session_notes.h"
#include "commands/command.h"
#include "commands/run_cases.h"
#include "commands/run_save_files.h"
#include "commands/run_tests.h"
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
    struct pollfd watched[] = {
        {.fd = fd, .events = POLLOUT},
        {.fd = writer->interrupts, .events = POLLIN},
    };
    poll(watched, ARRAY_LEN(watched), -1);
    if (!watched[1].revents)
        return true;
    return poll(watched, 1, READER_TIMEOUT_MS) != 0;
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

static void print_findings(const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_members it = {.rest = result->findings_json};
    for (size_t count = 0; count < MAX_FINDINGS_SHOWN && json_next(&it); count++) {
        struct finding_view finding = finding_view_decode(it.value, &arena);
        print_note("line %" PRId64 ": %s", finding.line, finding.message);
    }
}

static void print_notes(const struct output_merger *merger, const struct result_view *result)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        if (merger->streams[i].cut)
            print_note("the middle of %s was cut; --output-bytes sets how much is kept",
                       i == STREAM_STDOUT ? "stdout" : "stderr");
    if (result->status == STATUS_REJECTED)
        print_findings(result);
    if (result->error_message)
        print_note("%s: %s", result->status_text, result->error_message);
    if (session_notes_interpreter_restarted(result))
        print_note("the interpreter restarted: its variables are gone, and the files stay");
}

void print_session_notes(struct job_sender *sender)
{
    struct buf *notes = job_sender_session_notes(sender);
    for (const char *line = buf_text(notes); *line;) {
        size_t len = strcspn(line, "\n");
        print_note("%.*s", (int)len, line);
        line += len + (line[len] != '\0');
    }
    buf_truncate(notes, 0);
}

static void print_on_own_lines(struct output_writer *writer, struct span text)
{
    if (!text.data)
        return;
    if (writer->in_mid_line)
        show(writer, STREAM_STDOUT, span_of("\n"));
    show(writer, STREAM_STDOUT, text);
    show(writer, STREAM_STDOUT, span_of("\n"));
}

static void print_result(struct output_merger *merger, struct output_writer *writer,
                         const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    output_merger_finish(merger, result);
    print_on_own_lines(writer, result->value);
    for (struct json_members it = {.rest = result->displays_json}; json_next(&it);)
        print_on_own_lines(writer, display_view_markup(it.value, &arena));
    if (writer->write_error != EPIPE)
        print_notes(merger, result);
}

/* What a compiler that failed has said is the result's own stderr. */
static void print_warnings(struct output_writer *writer, const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    struct span warnings = json_get(json_get(result->json, "compile"), "stderr");
    if (result->status != STATUS_COMPILE_ERROR)
        show(writer, STREAM_STDERR, json_string(warnings, &arena));
}

/* Its stderr is the compiler's, or that of the first case that did not end well. */
static void print_verdicts(const struct output_merger *merger, struct output_writer *writer,
                           const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    show(writer, STREAM_STDERR, result_view_bytes(result, STREAM_STDERR, &arena));
    run_cases_describe(result, &text);
    show(writer, STREAM_STDOUT, buf_span(&text));
    print_notes(merger, result);
}

static void print_tests(struct output_merger *merger, struct output_writer *writer,
                        const struct result_view *result)
{
    AUTO_BUF struct buf text = {0};
    output_merger_finish(merger, result);
    if (writer->in_mid_line)
        show(writer, STREAM_STDOUT, span_of("\n"));
    run_tests_describe(result, &text);
    show(writer, STREAM_STDOUT, buf_span(&text));
    print_notes(merger, result);
}

static void print_result_as_json(struct output_writer *writer, const struct result_view *result)
{
    AUTO_BUF struct buf line = {.max = 3 * result->json.len};
    utf8_add_json_escaped(&line, result->json);
    show(writer, STREAM_STDOUT, buf_span(&line));
    show(writer, STREAM_STDOUT, span_of("\n"));
}

struct observed_merger {
    struct output_listener observer;
    struct output_merger *merger;
};

static void observe_and_merge(void *context, const struct output_piece *piece)
{
    const struct observed_merger *to = context;
    if (to->observer.on_piece)
        to->observer.on_piece(to->observer.context, piece);
    output_merger_add(to->merger, piece);
}

/* Returns false, having said why, if no result came or one of its files could not be saved. */
static bool send_and_print(struct job_sender *sender, struct buf *job,
                           const struct output_options *options, struct output_writer *writer,
                           struct received_result *result)
{
    AUTO_OUTPUT_MERGER struct output_merger merger = {
        .show = show,
        .restart = print_restart,
        .context = writer,
    };
    struct observed_merger observed = {.observer = options->observer, .merger = &merger};
    struct output_listener listener = {.on_piece = observe_and_merge, .context = &observed};
    struct error err = {0};
    bool streamed = !options->json && !options->no_stream;
    if (!job_sender_send(sender, job, streamed ? &listener : NULL, result, &err)) {
        print_note("%s", err.message);
        return false;
    }
    if (options->shows_warnings && !options->json)
        print_warnings(writer, &result->view);
    if (options->json)
        print_result_as_json(writer, &result->view);
    else if (result->view.tests_json.data)
        print_tests(&merger, writer, &result->view);
    else if (result->view.graded)
        print_verdicts(&merger, writer, &result->view);
    else
        print_result(&merger, writer, &result->view);
    if (options->save)
        return run_save_files(&result->view, job_sender_blobs(sender), options->save);
    return true;
}

static int exit_code_of(const struct result_view *result)
{
    if (!result->graded)
        return result->has_exit_code ? result->exit_code : EXIT_NOT_RUN;
    if (result->verdict == VERDICT_NONE)
        return EXIT_NOT_RUN;
    return result->verdict == VERDICT_ACCEPTED ? 0 : 1;
}

int run_and_show(struct job_sender *sender, struct buf *job,
                 const struct output_options *output_options, struct received_result *result)
{
    interrupts_defer();
    struct output_writer writer = {.interrupts = output_options->interrupts};
    bool ok = send_and_print(sender, job, output_options, &writer, result);
    if (writer.write_error == EPIPE)
        return 128 + SIGPIPE;
    if (writer.write_error) {
        errno = writer.write_error;
        print_note("cannot write the output: %m");
        return EXIT_NOT_RUN;
    }
    if (fd_wait_readable(output_options->interrupts, 0))
        return 128 + SIGINT;
    return ok ? exit_code_of(&result->view) : EXIT_NOT_RUN;
}
