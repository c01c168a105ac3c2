#include "gateway/api/e2b/command_messages.h"

#include <ctype.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "job/field_reader.h"

#define NAME_PREFIX "command-"
/* With `login`, it stands for `bash -i -l`, whose /etc/profile would replace PATH. */
#define INTERACTIVE_SHELL "exec bash -i"

/* From messages to steps. */

static void add_quoted(struct buf *command, const char *word)
{
    const char *at = word;
    while (is_word_character(*at) || (*at && strchr("-./", *at)))
        at++;
    if (*word && !*at) {
        buf_printf(command, " %s", word);
        return;
    }
    buf_add_text(command, " '");
    for (at = word; *at; at++) {
        if (*at == '\'')
            buf_add_text(command, "'\\''");
        else
            buf_add(command, at, 1);
    }
    buf_add_text(command, "'");
}

static void put_program(struct buf *step, const char *program, struct strings args)
{
    AUTO_BUF struct buf command = {.max = step->max};
    buf_add_text(&command, "exec");
    add_quoted(&command, program);
    for (size_t i = 0; i < args.count; i++)
        add_quoted(&command, args.items[i]);
    json_put_span(step, "command", buf_span(&command));
    step->overflowed |= command.overflowed;
}

/* What Bash is to run becomes the step's command as it is, for the policy and the audit. */
static void put_command(struct buf *step, const char *program, struct strings args)
{
    static const struct {
        const char *options[2];
        const char *command; /* If NULL, it follows the options. */
        bool is_login;
    } forms[] = {
        {{"-l", "-c"}, NULL, true},
        {{"-lc"}, NULL, true},
        {{"-c"}, NULL, false},
        {{"-i", "-l"}, INTERACTIVE_SHELL, true},
    };
    bool is_bash = strcmp(program, "/bin/bash") == 0 || strcmp(program, "bash") == 0;
    for (size_t i = 0; is_bash && i < ARRAY_LEN(forms); i++) {
        size_t count = forms[i].options[1] ? 2 : 1;
        bool fits = args.count == count + !forms[i].command;
        for (size_t at = 0; fits && at < count; at++)
            fits = strcmp(args.items[at], forms[i].options[at]) == 0;
        if (fits) {
            json_put_text(step, "command", forms[i].command ?: args.items[count]);
            json_put_bool(step, "login", forms[i].is_login);
            return;
        }
    }
    put_program(step, program, args);
}

/* A step's relative folder starts at the home. */
static void put_folder(struct buf *step, struct span path)
{
    if (span_is(path, "~") || (path.len && starts_with(path.data, "~/")))
        span_take(&path, 1 + strspn(path.data + 1, "/"));
    if (path.len)
        json_put_span(step, "cwd", path);
}

bool command_put_start(struct buf *step, struct span message, const char *name, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct field_reader in = {.arena = &arena, .err = err};
    struct span config = json_get(message, "process");
    struct span program = {0};
    struct span folder = {0};
    struct strings args = {0};
    bool has_stdin = true;
    if (!field_text(&in, json_get_non_null(config, "cmd"), &program) || !program.len)
        return error_set(err, ERR_INVALID, "process.cmd: must name the program to run");
    if (!field_texts(&in, json_get_non_null(config, "args"), &args))
        return error_wrap(err, "process.args");
    if (!field_text(&in, json_get_non_null(config, "cwd"), &folder))
        return error_wrap(err, "process.cwd");
    if (!field_bool(&in, json_get_non_null(message, "stdin"), &has_stdin))
        return error_wrap(err, "stdin");
    if (!field_name(&in, json_get_non_null(message, "tag"), &name))
        return error_wrap(err, "tag");

    json_put_text(step, "process", name);
    put_command(step, program.data, args);
    put_folder(step, folder);
    if (json_get_non_null(config, "envs").data)
        json_put_raw(step, "env", json_get(config, "envs"));
    if (json_get_non_null(message, "pty").data)
        command_put_size(step, message);
    else if (!has_stdin)
        json_put_bool(step, "eof", true);
    return true;
}

bool command_put_selector(struct buf *step, struct span message, struct error *err)
{
    struct span selector = json_get(message, "process");
    if (json_get_non_null(selector, "tag").data)
        json_put_raw(step, "process", json_get(selector, "tag"));
    else if (json_get_non_null(selector, "pid").data)
        json_put_raw(step, "pid", json_get(selector, "pid"));
    else
        return error_set(err, ERR_INVALID, "process: must have a pid or a tag");
    return true;
}

void command_put_size(struct buf *step, struct span message)
{
    struct span size = json_get_non_null(json_get(message, "pty"), "size");
    json_put_raw(step, "pty", size.data ? size : span_of("{}"));
}

bool command_put_signal(struct buf *step, struct span message, struct error *err)
{
    struct span signal = json_get(message, "signal");
    if (span_is(signal, "\"SIGNAL_SIGKILL\"") || span_is(signal, "9"))
        json_put_text(step, "signal", "SIGKILL");
    else if (span_is(signal, "\"SIGNAL_SIGTERM\"") || span_is(signal, "15"))
        json_put_text(step, "signal", "SIGTERM");
    else
        return error_set(err, ERR_INVALID, "signal: must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
    return true;
}

bool command_add_input(struct buf *bytes, struct span message, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct field_reader in = {.arena = &arena, .err = err};
    struct span input = json_get(message, "input");
    struct span encoded = json_get_non_null(input, "stdin");
    if (!encoded.data)
        encoded = json_get_non_null(input, "pty");
    if (!encoded.data)
        return error_set(err, ERR_INVALID, "input: must have `stdin` or `pty`");
    struct span decoded = {0};
    if (!field_base64(&in, encoded, &decoded))
        return error_wrap(err, "input");
    if (!buf_add_span(bytes, decoded))
        return error_set(err, ERR_TOO_LARGE, "input: is too long; send it in pieces");
    return true;
}

const char *command_choose_name(struct arena *arena)
{
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    return arena_printf(arena, NAME_PREFIX "%s", uuid);
}

/* From results to messages. */

static void begin_event(struct buf *out, const char *kind)
{
    buf_truncate(out, 0);
    json_open_object(out, NULL);
    json_open_object(out, "event");
    json_open_object(out, kind);
}

static void end_event(struct buf *out)
{
    json_close_object(out);
    json_close_object(out);
    json_close_object(out);
}

static bool has_flag(struct span object, const char *name)
{
    return span_is(json_get(object, name), "true");
}

void command_write_start_event(struct buf *out, const struct result_view *result)
{
    begin_event(out, "start");
    json_put_raw(out, "pid", json_get(result->json, "pid"));
    end_event(out);
}

bool command_write_data_event(struct buf *out, const struct result_view *result, int stream)
{
    AUTO_ARENA struct arena arena = {0};
    struct span bytes = result_view_bytes(result, stream, &arena);
    if (!bytes.len)
        return false;
    const char *first = has_flag(result->json, "pty") ? "pty" : "stdout";
    begin_event(out, "data");
    json_put_base64(out, stream == STREAM_STDOUT ? first : "stderr", bytes);
    end_event(out);
    return true;
}

/* In the words of Go's library, in which E2B's server is written. */
void command_write_end_event(struct buf *out, const struct result_view *result)
{
    char status[128];
    const char *cause = has_flag(result->json, "out_of_memory") ? " (out of memory)" : "";
    if (result->signal) {
        const char *words = sigdescr_np(result->exit_code - 128) ?: "unknown";
        text_format(status, sizeof status, "signal: %c%s%s", tolower((unsigned char)*words),
                    words + 1, cause);
    } else {
        text_format(status, sizeof status, "exit status %d%s", result->exit_code, cause);
    }
    begin_event(out, "end");
    json_put_int(out, "exitCode", result->signal ? -1 : result->exit_code);
    json_put_bool(out, "exited", !result->signal);
    json_put_text(out, "status", status);
    if (result->exit_code)
        json_put_text(out, "error", status);
    end_event(out);
}

bool command_has_finished(struct span process)
{
    return span_is(json_get(process, "running"), "false") && !has_flag(process, "output_open");
}

static void put_config(struct buf *out, struct span process)
{
    struct span command = json_get(process, "command");
    bool is_shell = span_is(command, "\"" INTERACTIVE_SHELL "\"");
    json_open_object(out, "config");
    json_put_text(out, "cmd", "/bin/bash");
    json_open_array(out, "args");
    if (is_shell)
        json_put_text(out, NULL, "-i");
    if (has_flag(process, "login"))
        json_put_text(out, NULL, "-l");
    if (!is_shell) {
        json_put_text(out, NULL, "-c");
        json_put_raw(out, NULL, command);
    }
    json_close_array(out);
    if (json_get(process, "env").data)
        json_put_raw(out, "envs", json_get(process, "env"));
    json_put_raw(out, "cwd", json_get(process, "cwd"));
    json_close_object(out);
}

void command_write_list(struct buf *out, const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    json_open_object(out, NULL);
    json_open_array(out, "processes");
    for (struct json_members it = {.rest = json_get(result->json, "processes")}; json_next(&it);) {
        if (command_has_finished(it.value))
            continue;
        const char *name = json_string(json_get(it.value, "process"), &arena).data;
        json_open_object(out, NULL);
        put_config(out, it.value);
        json_put_raw(out, "pid", json_get(it.value, "pid"));
        if (name && !starts_with(name, NAME_PREFIX))
            json_put_text(out, "tag", name);
        json_close_object(out);
    }
    json_close_array(out);
    json_close_object(out);
}
