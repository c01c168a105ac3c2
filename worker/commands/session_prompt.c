/* `sandq session prompt` reads code as it is typed, and runs each entry as a turn. */
#include "commands/session.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "client/session_client.h"
#include "commands/job_flags.h"
#include "commands/prompt_syntax.h"
#include "commands/run_output.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/line_reader.h"
#include "common/thread.h"
#include "common/utf8.h"

enum { MAX_FILES_SHOWN = 10 };

static const char about[] =
    "Runs each entry that you type as a turn. With no NAME it opens a session, and closes it at "
    "the\n"
    "end. A named one stays open; it is opened first if it is not there.\n"
    "An entry that starts with ! is for bash. A blank line ends a Python block or a %% magic, and "
    "two\n"
    "end any entry. Ctrl-C interrupts a turn or drops an entry, and Ctrl-D leaves.\n";

static const struct command_help help = {
    .usage = "session prompt [NAME] [FLAGS]",
    .about = about,
    .examples = "  sandq session prompt work\n"
                "  sandq session prompt --local -l javascript\n"
                "  rlwrap sandq session prompt --save figures\n",
};

struct prompt {
    struct session_client client;
    char own_name[UUID_SIZE + 8];
    struct output_options output_options;
    enum prompt_syntax syntax;
    struct span turn_fields;
    struct buf entry;
    bool on_terminal, ended;
    int exit_code;
};

/* Returns whether there was one. SIGTERM ends the prompt. */
static bool take_signals(struct prompt *prompt)
{
    bool any = false;
    struct signalfd_siginfo info;
    while (fd_wait_readable(prompt->output_options.interrupts, 0) &&
           read(prompt->output_options.interrupts, &info, sizeof info) == sizeof info) {
        any = true;
        if (info.ssi_signo != SIGINT || !prompt->on_terminal)
            prompt->ended = true;
        if (prompt->ended)
            prompt->exit_code = 128 + (int)info.ssi_signo;
    }
    return any;
}

/* Otherwise a figure would come and go unseen. */
static void print_file_names(const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    size_t count = 0;
    for (struct json_members it = {.rest = result->files_json}; json_next(&it); count++)
        if (count < MAX_FILES_SHOWN)
            print_note("made %s", file_view_decode(it.value, &arena).path);
    if (count > MAX_FILES_SHOWN)
        print_note("and %zu more", count - MAX_FILES_SHOWN);
}

static void run_entry(struct prompt *prompt)
{
    const char *code = buf_text(&prompt->entry);
    AUTO_BUF struct buf job = session_client_begin(&prompt->client, NULL, NULL);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    if (*code == '!') {
        json_put_text(&job, "language", "bash");
        code++;
    }
    json_put_text(&job, "code", code);
    job_add_fields(&job, prompt->turn_fields);
    buf_truncate(&prompt->entry, 0);

    prompt->exit_code = run_and_show(prompt->client.sender, &job, &prompt->output_options, &result);
    print_session_notes(prompt->client.sender);
    take_signals(prompt);
    if (!result.view.json.data)
        return;
    if (prompt->on_terminal)
        print_file_names(&result.view);
    if (session_client_is_gone(&result.view))
        prompt->ended = true;
}

static bool is_ready(const struct prompt *prompt)
{
    const char *text = buf_text(&prompt->entry);
    size_t len = prompt->entry.len;
    if (prompt->on_terminal && len > 3 && strcmp(text + len - 3, "\n\n\n") == 0)
        return true;
    return *text == '!' ? prompt_is_complete(SYNTAX_SHELL, text + 1)
                        : prompt_is_complete(prompt->syntax, text);
}

static void take_line(struct prompt *prompt, struct span line)
{
    struct buf *entry = &prompt->entry;
    if (line.len && line.data[line.len - 1] == '\r')
        line.len--;
    if (!entry->len && (span_is(line, "exit") || span_is(line, "quit"))) {
        if (prompt->on_terminal)
            prompt->exit_code = 0;
        prompt->ended = true;
    } else if (!line.data || !utf8_is_text(line) || !buf_add_span(entry, line) ||
               !buf_add_text(entry, "\n")) {
        print_note("dropped an entry that is too long, or is not UTF-8 text");
        buf_truncate(entry, 0);
        prompt->exit_code = EXIT_NOT_RUN;
        /* In a script, the entry's other lines would follow, and run as code of their own. */
        prompt->ended = !prompt->on_terminal;
    } else if (strspn(buf_text(entry), " \t\n") == entry->len) {
        buf_truncate(entry, 0);
    } else if (is_ready(prompt)) {
        run_entry(prompt);
    }
}

static void await_input(struct prompt *prompt, struct line_reader *input)
{
    if (prompt->on_terminal)
        fputs(prompt->entry.len ? "... " : ">>> ", stderr);
    job_sender_idle_until_readable(prompt->client.sender, input->fd);
    bool interrupted = take_signals(prompt);
    if (interrupted)
        buf_truncate(&prompt->entry, 0);
    else
        line_reader_fill(input);
    if (prompt->on_terminal && (interrupted || input->ended))
        fputs("\n", stderr);
}

static void read_and_run_entries(struct prompt *prompt)
{
    AUTO_LINE_READER struct line_reader input = {.fd = STDIN_FILENO, .max_line = prompt->entry.max};
    while (!prompt->ended && !input.ended) {
        await_input(prompt, &input);
        for (struct span line; !prompt->ended && line_reader_next(&input, &line);)
            take_line(prompt, line);
    }
    if (!prompt->ended && prompt->entry.len)
        run_entry(prompt);
    buf_free(&prompt->entry);
}

/* One that is there already keeps its own settings. */
static bool find_or_open(const struct prompt *prompt, const char *language, struct span settings,
                         struct error *err)
{
    const struct session_client *client = &prompt->client;
    AUTO_BUF struct buf job = session_client_begin(client, "session.list", NULL);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    if (session_client_call(client, &job, &result, err)) {
        if (settings.len > prompt->turn_fields.len)
            print_note("%s is open already, and keeps its own limits, variables, image and access",
                       client->name);
        return true;
    }
    if (err->code != ERR_NOT_FOUND)
        return false;
    print_note("opening a new session named %s", client->name);
    return session_client_open(client, language, settings, err);
}

static int run_prompt(struct prompt *prompt, const char *name, const char *language,
                      struct span settings)
{
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    text_format(prompt->own_name, sizeof prompt->own_name, "prompt-%s", uuid);
    prompt->client.name = name ?: prompt->own_name;
    struct error err = {0};
    bool opened = false;
    if (name)
        opened = find_or_open(prompt, language, settings, &err);
    else
        opened = session_client_open(&prompt->client, language, settings, &err);
    if (!opened)
        return fail(&err);
    print_session_notes(prompt->client.sender);
    if (prompt->on_terminal)
        print_note("!COMMAND runs in bash, and Ctrl-D leaves");
    read_and_run_entries(prompt);
    job_sender_prepare_to_exit(prompt->client.sender);
    if (!name && !session_client_close(&prompt->client, &err) && err.code != ERR_NOT_FOUND)
        return fail(&err);
    return prompt->on_terminal && !prompt->ended ? 0 : prompt->exit_code;
}

static int prompt_main(int argc, char **argv)
{
    const char *language = "python";
    struct job_sender_options sending = {.could_be_local = true};
    struct job_flags settings = {0};
    struct prompt prompt = {.on_terminal = isatty(STDIN_FILENO)};
    const struct flag flags[] = {
        {"language", 'l', "NAME", "the session's; default: python", .text = &language},
        LOCAL_FLAG(sending),
        {"save", 0, "FOLDER", "write each turn's files there", .text = &prompt.output_options.save},
        SANDBOX_FLAGS(settings),
        IDLE_FLAG(settings),
        SENDER_FLAGS(sending),
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    if (call.operands.count > 1)
        return fail_usage(argv[0], "unexpected \"%s\"", call.operands.items[1]);
    if (call.operands.count && sending.local)
        return fail_usage(argv[0], "a local session ends with the prompt; leave its name out");

    struct error err = {0};
    struct job_flags each_turn = {.timeout_ms = settings.timeout_ms,
                                  .cpu_ms = settings.cpu_ms,
                                  .policy = settings.policy,
                                  .dependencies = settings.dependencies,
                                  .no_auto_dependencies = settings.no_auto_dependencies};
    AUTO_BUF struct buf for_open = {0};
    AUTO_BUF struct buf for_turns = {0};
    const struct language *chosen = config_find_language(&call.config, language, &err);
    if (!chosen || !job_flags_encode(&settings, &for_open, &err) ||
        !job_flags_encode(&each_turn, &for_turns, &err))
        return fail_usage(argv[0], "%s", err.message);

    AUTO_FD int interrupts = interrupts_catch();
    sending.cancel_fd = interrupts;
    prompt.output_options.interrupts = interrupts;
    AUTO_JOB_SENDER struct job_sender *sender = job_sender_create(&call.config, &sending);
    prompt.client.sender = sender;
    prompt.syntax = prompt_syntax_of(chosen->name);
    prompt.turn_fields = buf_span(&for_turns);
    prompt.entry.max = config_max_message(&call.config) / 2;
    return run_prompt(&prompt, call.operands.count ? call.operands.items[0] : NULL, chosen->name,
                      buf_span(&for_open));
}

const struct command session_prompt_command = {
    .name = "prompt",
    .summary = "type code into it, or into a new one",
    .run = prompt_main,
};
