#include "commands/run_result.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/echo.h"
#include "commands/command.h"
#include "common/json.h"
#include "common/thread.h"
#include "job/path.h"

enum { MAX_FINDINGS_SHOWN = 20 };

struct screen {
    int write_error; /* The errno of the first write to standard output that failed. */
    bool in_mid_line;
};

static void show(void *context, int stream, struct span bytes)
{
    struct screen *screen = context;
    bool written = fd_write_all(stream == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes);
    if (stream != STREAM_STDOUT || !bytes.len)
        return;
    screen->in_mid_line = bytes.data[bytes.len - 1] != '\n';
    if (!written && !screen->write_error) {
        screen->write_error = errno;
        kill(getpid(), SIGTERM); /* Nobody would see the rest, so cancel as for Ctrl-C. */
    }
}

static void note_restart(void *context __attribute__((unused)))
{
    print_note("the job started again, and so does its output");
}

static void print_notes(const struct echo *echo, struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    for (int i = 0; i < STREAM_COUNT; i++)
        if (echo->streams[i].cut)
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

static void print_result(struct echo *echo, struct screen *screen, struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    struct span value = json_string(json_get(result, "value"), &arena);
    echo_finish(echo, result);
    if (value.data) {
        show(screen, STREAM_STDOUT, span_of(screen->in_mid_line ? "\n" : ""));
        show(screen, STREAM_STDOUT, value);
        show(screen, STREAM_STDOUT, span_of("\n"));
    }
    if (screen->write_error != EPIPE)
        print_notes(echo, result);
}

static bool write_with_folders(char *path, struct span content)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool made = mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!made)
            return false;
    }
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    return fd >= 0 && fd_write_all(fd, content);
}

static bool save_file(struct span file, const char *folder, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf content = {.max = file.len};
    /* The name comes from untrusted code. */
    const char *name =
        path_inside_sandbox(json_string(json_get(file, "path"), &arena).data ?: "", &arena, err);
    struct span encoded = json_string(json_get(file, "content_base64"), &arena);
    char path[PATH_MAX];
    if (!name)
        return false;
    if (!encoded.data || !base64_decode(&content, encoded)) {
        print_note("%s was too large to come back", name);
        return true;
    }
    return (text_format(path, sizeof path, "%s/%s", folder, name) &&
            write_with_folders(path, buf_span(&content))) ||
           error_set(err, ERR_SYSTEM, "cannot write %s: %m", path);
}

static bool save_files(struct span result, const char *folder, struct error *err)
{
    for (struct json_members file = {.rest = json_get(result, "files")}; json_next(&file);)
        if (!save_file(file.value, folder, err))
            return false;
    return true;
}

static int exit_code_of(struct span result)
{
    struct span code = json_get(result, "exit_code");
    return json_type_of(code) == JSON_NUMBER ? (int)json_number(code) : EXIT_NOT_RUN;
}

static sigset_t interrupt_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

int interrupts_open(void)
{
    sigset_t signals = interrupt_signals();
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

int run_and_show(struct courier *courier, struct buf *job, const struct manner *manner,
                 struct buf *result)
{
    sigset_t signals = interrupt_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    struct screen screen = {0};
    AUTO_ECHO struct echo echo = {show, note_restart, .context = &screen};
    struct output_listener listener = {echo_hear, &echo};
    struct error err = {0};
    bool streamed = !manner->json && !manner->no_stream;
    bool ok = courier_send(courier, job, streamed ? &listener : NULL, result, &err);
    if (ok && manner->json) {
        show(&screen, STREAM_STDOUT, buf_span(result));
        show(&screen, STREAM_STDOUT, span_of("\n"));
    } else if (ok) {
        print_result(&echo, &screen, buf_span(result));
    }
    ok = ok && (!manner->save || save_files(buf_span(result), manner->save, &err));
    if (!ok)
        print_note("%s", err.message);
    if (screen.write_error == EPIPE)
        return 128 + SIGPIPE;
    if (screen.write_error) {
        errno = screen.write_error;
        print_note("cannot write the output: %m");
        return EXIT_NOT_RUN;
    }
    if (fd_wait_readable(manner->interrupts, 0))
        return 128 + SIGINT;
    return ok ? exit_code_of(buf_span(result)) : EXIT_NOT_RUN;
}
