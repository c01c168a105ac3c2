/* `sandq session start`, `read`, `write`, `resize`, `kill` and `ps` act on a session's processes.
 */
#include "commands/session.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands/run_output.h"
#include "commands/session_invocation.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/text_table.h"
#include "common/thread.h"
#include "common/utf8.h"
#include "job/process_step.h"

/* The second is less than the smallest session lets its processes leave unread. */
enum { FOLLOW_WAIT_MS = 60000, STDIN_PIECE_BYTES = 256 * 1024 };

/* As session_invocation_begin, for a command whose first operand names a process. */
static bool begin(struct session_invocation *session, int argc, char **argv,
                  const struct session_syntax *syntax, int cancel_fd)
{
    if (!session_invocation_begin(session, argc, argv, syntax, cancel_fd))
        return false;
    if (!session->call.operands.count)
        session->call.exit_code = fail_usage(argv[0], "name the session and the process");
    return !session->call.exit_code;
}

static struct buf begin_step(const struct session_invocation *session, const char *op)
{
    struct buf job = session_client_begin(&session->client, op, NULL);
    json_put_text(&job, "process", session->call.operands.items[0]);
    return job;
}

static bool put_size(struct buf *job, const char *text)
{
    char *end = NULL;
    long rows = strtol(text, &end, 10);
    long cols = *end == 'x' ? strtol(end + 1, &end, 10) : 0;
    json_open_object(job, "pty");
    json_put_int(job, "rows", rows);
    json_put_int(job, "cols", cols);
    json_close_object(job);
    return rows > 0 && cols > 0 && !*end;
}

static int fail_size(const char *command)
{
    return fail_usage(command, "give the size as rows by columns, as in 24x80");
}

static int start_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session start NAME PROCESS -c COMMAND [FLAGS]",
        .about = "Starts a Bash command that runs beside the session's turns, under the name "
                 "PROCESS.\n",
        .examples = "  sandq session start work web -c 'python3 -m http.server 8000' --cwd site\n"
                    "  sandq session start work shell -c bash --pty\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    struct job_flags settings = {0};
    const char *command = NULL;
    const char *cwd = NULL;
    const char *size = NULL;
    bool pty = false;
    const struct flag flags[] = {
        {"command", 'c', "COMMAND", "what Bash is to run", .text = &command},
        {"env", 'e', "NAME=VALUE", "set a variable", .texts = &settings.env},
        {"cwd", 0, "WHERE", "the folder to start in; default: /sandbox", .text = &cwd},
        {"pty", 0, NULL, "give it a terminal", .on = &pty},
        {"size", 0, "ROWSxCOLS", "give it a terminal of this size", .text = &size},
        {"policy", 0, "MODE", "warn or enforce", .text = &settings.policy},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = (size_t)argc};
    if (!begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct error err = {0};
    AUTO_BUF struct buf fields = {0};
    AUTO_BUF struct buf job = begin_step(&session, "process.start");
    if (!command || session.call.operands.count > 1)
        return fail_usage(argv[0], "give the command with -c, in quotes");
    if (!job_flags_encode(&settings, &fields, &err))
        return fail_usage(argv[0], "%s", err.message);
    if (size && !put_size(&job, size))
        return fail_size(argv[0]);
    if (!size && pty)
        json_put_bool(&job, "pty", true);
    json_put_text(&job, "command", command);
    if (cwd)
        json_put_text(&job, "cwd", cwd);
    job_add_fields(&job, buf_span(&fields));
    return session_invocation_send(&session, &job);
}

static void print_output(const struct result_view *result)
{
    static const char *const names[STREAM_COUNT] = {"stdout", "stderr"};
    AUTO_ARENA struct arena arena = {0};
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct span lost = json_get(json_get(result->json, "lost_bytes"), names[i]);
        if (lost.data && json_number(lost) > 0)
            print_note("%.0f bytes of %s were lost here, since nobody read them in time",
                       json_number(lost), names[i]);
        struct span bytes = result_view_bytes(result, i, &arena);
        FILE *out = i == STREAM_STDOUT ? stdout : stderr;
        if (bytes.len)
            fwrite(bytes.data, 1, bytes.len, out);
        fflush(out);
    }
}

struct read_options {
    int64_t wait_ms;
    bool follows, json;
    int interrupts;
};

static int read_until_done(const struct session_invocation *session,
                           const struct read_options *options)
{
    for (;;) {
        AUTO_BUF struct buf job = begin_step(session, "process.read");
        AUTO_RECEIVED_RESULT struct received_result result = {0};
        struct error err = {0};
        json_put_int(&job, "wait_ms", options->wait_ms);
        if (!session_client_call(&session->client, &job, &result, &err))
            return fd_wait_readable(options->interrupts, 0) ? 128 + SIGINT : fail(&err);
        if (options->json)
            print_json_line(result.view.json);
        else
            print_output(&result.view);
        if (!options->follows || fflush(stdout) != 0 || ferror(stdout))
            return end_output(0);
        if (result.view.has_exit_code)
            return end_output(result.view.exit_code);
    }
}

static int read_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session read NAME PROCESS [FLAGS]",
        .about = "Prints what a process has written since it was last read. With --follow it goes "
                 "on\nuntil the process ends, and exits with its code. Ctrl-C leaves the process "
                 "running.\n",
        .examples = "  sandq session read work web --wait-ms 5000\n"
                    "  sandq session read work tests --follow\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    AUTO_FD int interrupts = interrupts_open();
    struct read_options options = {.interrupts = interrupts};
    const char *wait = NULL;
    const struct flag flags[] = {
        {"follow", 'f', NULL, "go on until it ends", .on = &options.follows},
        {"wait-ms", 0, "N", "wait this long if there is nothing yet", .text = &wait},
        {"json", 0, NULL, "print each result as a line of JSON", .on = &options.json},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 1};
    if (!begin(&session, argc, argv, &syntax, interrupts))
        return session.call.exit_code;
    struct error err = {0};
    if (wait && !parse_count("--wait-ms", wait, 0, MAX_PROCESS_WAIT_MS, &options.wait_ms, &err))
        return fail_usage(argv[0], "%s", err.message);
    if (options.follows)
        options.wait_ms = FOLLOW_WAIT_MS;
    /* A read that was left waiting would take the next output. */
    interrupts_defer();
    return read_until_done(&session, &options);
}

/* As a pipe would, it waits while the process has too much unread. */
static bool write_piece(const struct session_invocation *session, struct span bytes, bool eof,
                        struct error *err)
{
    for (int64_t pause_ms = 0;; clock_sleep_ms(pause_ms)) {
        AUTO_BUF struct buf job = begin_step(session, "process.write");
        AUTO_RECEIVED_RESULT struct received_result result = {0};
        if (utf8_is_text(bytes))
            json_put_span(&job, "stdin", bytes);
        else
            json_put_base64(&job, "stdin_base64", bytes);
        json_put_bool(&job, "eof", eof);
        if (session_client_call(&session->client, &job, &result, err))
            return true;
        if (!result_view_has_error(&result.view, "stdin_full"))
            return false;
        pause_ms = clock_backoff_ms(pause_ms);
    }
}

static bool copy_stdin(const struct session_invocation *session, bool eof, struct error *err)
{
    size_t size = MIN(STDIN_PIECE_BYTES, session_client_piece_bytes(&session->call.config) / 2);
    AUTO_FREE char *piece = must_alloc(size);
    for (;;) {
        job_sender_idle_until_readable(session->client.sender, STDIN_FILENO);
        ssize_t got = read(STDIN_FILENO, piece, size);
        if (got < 0)
            return error_set(err, ERR_SYSTEM, "cannot read standard input: %m");
        if (got == 0)
            return write_piece(session, span_of(""), eof, err);
        if (!write_piece(session, (struct span){piece, (size_t)got}, false, err))
            return false;
    }
}

static int write_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session write NAME PROCESS [LINE] [FLAGS]",
        .about = "Sends a process the line, with a line end, or else all of standard input.\n",
        .examples = "  sandq session write work shell 'ls -l'\n"
                    "  sandq session write work sorter --eof < names.txt\n"
                    "  printf '\\3' | sandq session write work shell\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    bool eof = false;
    const struct flag flags[] = {
        {"eof", 0, NULL, "end its input afterwards", .on = &eof},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 2};
    if (!begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct error err = {0};
    if (session.call.operands.count == 1)
        return copy_stdin(&session, eof, &err) ? 0 : fail(&err);
    const char *line = arena_printf(&session.call.arena, "%s\n", session.call.operands.items[1]);
    return write_piece(&session, span_of(line), eof, &err) ? 0 : fail(&err);
}

static int resize_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session resize NAME PROCESS ROWSxCOLS [FLAGS]",
        .about = "Changes the size of a process's terminal.\n",
        .examples = "  sandq session resize work shell 50x132\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 2};
    if (!begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    AUTO_BUF struct buf job = begin_step(&session, "process.resize");
    if (session.call.operands.count < 2 || !put_size(&job, session.call.operands.items[1]))
        return fail_size(argv[0]);
    return session_invocation_send(&session, &job);
}

static int kill_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session kill NAME PROCESS [FLAGS]",
        .about = "Sends a signal to a process, and to all that it has started.\n",
        .examples = "  sandq session kill work web\n"
                    "  sandq session kill work web --signal TERM\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const char *name = "KILL";
    const struct flag flags[] = {
        {"signal", 's', "SIGNAL", "its name or number; default: KILL", .text = &name},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 1};
    if (!begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    AUTO_BUF struct buf job = begin_step(&session, "process.kill");
    int64_t number = 0;
    if (parse_count("--signal", name, 1, NSIG - 1, &number, &(struct error){0}))
        json_put_int(&job, "signal", number);
    else
        json_put_text(&job, "signal", name);
    return session_invocation_send(&session, &job);
}

static void add_row(struct text_table *table, struct span process)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view end = result_view_decode(process, &arena);
    text_table_add_text(table, json_string(json_get(process, "process"), &arena).data);
    text_table_add_format(table, "%.0f", json_number(json_get(process, "pid")));
    if (end.signal)
        text_table_add_text(table, end.signal);
    else if (end.has_exit_code)
        text_table_add_format(table, "exit %d", end.exit_code);
    else
        text_table_add_text(table, "running");
    text_table_add_format(table, "%.0f", json_number(json_get(process, "unread_bytes")));
    text_table_add_text(table, json_string(json_get(process, "command"), &arena).data);
}

static void print_processes(struct span processes)
{
    static const struct text_table_column columns[] = {
        {.title = "PROCESS"}, {.title = "PID", .right = true},
        {.title = "STATE"},   {.title = "UNREAD", .right = true},
        {.title = "COMMAND"},
    };
    struct text_table *table = text_table_begin(stdout, columns, ARRAY_LEN(columns));
    for (struct json_members it = {.rest = processes}; json_next(&it);)
        add_row(table, it.value);
    text_table_end(table);
}

static int ps_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session ps NAME [FLAGS]",
        .about = "Lists the processes that were started in a session, the oldest first.\n",
        .examples = "  sandq session ps work\n",
    };
    return session_invocation_list(
        argc, argv,
        &(struct listing_command){
            .help = &help, .op = "process.list", .field = "processes", .print = print_processes});
}

const struct command session_start_command = {
    .name = "start",
    .summary = "start a process that runs beside its turns",
    .run = start_main,
};

const struct command session_read_command = {
    .name = "read",
    .summary = "print a process's output",
    .run = read_main,
};

const struct command session_write_command = {
    .name = "write",
    .summary = "send a process input",
    .run = write_main,
};

const struct command session_resize_command = {
    .name = "resize",
    .summary = "change the size of a process's terminal",
    .run = resize_main,
};

const struct command session_kill_command = {
    .name = "kill",
    .summary = "signal a process",
    .run = kill_main,
};

const struct command session_ps_command = {
    .name = "ps",
    .summary = "list its processes",
    .run = ps_main,
};
