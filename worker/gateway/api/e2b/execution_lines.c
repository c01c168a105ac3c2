#include "gateway/api/e2b/execution_lines.h"

#include <string.h>

#include "client/session_notes.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"

#define VALUE_MARK "application/vnd.sandq.value+json"

enum { LONGEST_ESCAPE = 6, MAX_NOTES_BYTES = 16 * 1024 };

/* Lines. */

/* `text_bytes` is the most that it will hold, before escapes. */
static struct buf begin_line(const char *type, size_t text_bytes)
{
    struct buf line = {.max = LONGEST_ESCAPE * text_bytes + KIB};
    json_open_object(&line, NULL);
    json_put_text(&line, "type", type);
    return line;
}

/* JSON lets these stand in a string, but the SDK's HTTP client ends a line at each. */
static const char *escape_of_line_end(struct span text, size_t *len)
{
    static const char *const escapes[][2] = {
        {"\xC2\x85", "\\u0085"},
        {"\xE2\x80\xA8", "\\u2028"},
        {"\xE2\x80\xA9", "\\u2029"},
    };
    for (size_t i = 0; (unsigned char)*text.data >= 0xC2 && i < ARRAY_LEN(escapes); i++) {
        *len = strlen(escapes[i][0]);
        if (*len <= text.len && memcmp(text.data, escapes[i][0], *len) == 0)
            return escapes[i][1];
    }
    return NULL;
}

/* Closes and frees it. */
static void send_line(struct e2b_line_sink sink, struct buf *line)
{
    json_close_object(line);
    AUTO_BUF struct buf escaped = {.max = 3 * line->len + 1};
    struct span rest = buf_span(line);
    for (size_t at = 0, len = 0; at < rest.len;) {
        const char *escape = escape_of_line_end((struct span){rest.data + at, rest.len - at}, &len);
        if (!escape) {
            at++;
            continue;
        }
        buf_add_span(&escaped, span_take(&rest, at));
        buf_add_text(&escaped, escape);
        span_take(&rest, len);
        at = 0;
    }
    buf_add_span(&escaped, rest);
    buf_add_text(&escaped, "\n");
    buf_free(line);
    sink.send(sink.context, buf_span(&escaped));
}

/* Streams. */

static const char *const stream_names[] = {"stdout", "stderr"};

void e2b_send_output(struct e2b_line_sink sink, int stream, struct span text)
{
    struct buf line = begin_line(stream_names[stream], text.len);
    json_put_span(&line, "text", text);
    json_put_int(&line, "timestamp", clock_wall_ms() * 1000000);
    send_line(sink, &line);
}

/* Returns whether the wake lost anything. */
static bool add_wake_note(struct buf *notes, struct span restored)
{
    if (!json_count(json_get(restored, "not_kept")) &&
        json_number(json_get(restored, "processes_ended")) <= 0)
        return false;
    session_notes_add(notes, &(struct result_view){.restored_json = restored});
    return true;
}

static void add_notes(struct buf *notes, const struct result_view *turn, const bool *is_cut)
{
    struct span lost_earlier = json_get(turn->json, "lost_earlier");
    if (lost_earlier.data && !add_wake_note(notes, lost_earlier))
        buf_add_text(notes, "the context was restarted before this code ran, perhaps since it "
                            "ignored an interrupt: its variables are gone, but not the files\n");
    add_wake_note(notes, turn->restored_json);
    if (session_notes_interpreter_restarted(turn))
        buf_add_text(notes,
                     "the context was restarted: its variables are gone, but not the files\n");
    for (int i = 0; i < STREAM_COUNT; i++)
        if (is_cut[i])
            buf_printf(notes, "%s was too long, so its middle is cut; write it to a file instead\n",
                       stream_names[i]);
    if (turn->displays_truncated || turn->figures_truncated)
        buf_add_text(notes, "some results are missing or have only their text, since they were too "
                            "large or too many\n");
}

void e2b_send_notes(struct e2b_line_sink sink, const struct result_view *turn,
                    const bool is_cut[STREAM_COUNT])
{
    AUTO_BUF struct buf notes = {.max = MAX_NOTES_BYTES};
    add_notes(&notes, turn, is_cut);
    for (const char *note = buf_text(&notes); *note;) {
        AUTO_ARENA struct arena arena = {0};
        int len = (int)strcspn(note, "\n");
        e2b_send_output(sink, STREAM_STDERR,
                        span_of(arena_printf(&arena, "sandq: %.*s\n", len, note)));
        note += len + (note[len] != '\0');
    }
}

/* Results. */

/* NULL for a type that goes into `extra`. */
static const char *format_of(struct span type)
{
    static const char *const formats[][2] = {
        {"text/plain", "text"},
        {"text/html", "html"},
        {"text/markdown", "markdown"},
        {"text/latex", "latex"},
        {"image/svg+xml", "svg"},
        {"image/png", "png"},
        {"image/jpeg", "jpeg"},
        {"application/pdf", "pdf"},
        {"application/json", "json"},
        {"application/javascript", "javascript"},
        {"application/vnd.sandq.table+json", "data"},
    };
    for (size_t i = 0; i < ARRAY_LEN(formats); i++)
        if (span_is(type, formats[i][0]))
            return formats[i][1];
    return NULL;
}

/* E2B gives a string's repr so. */
static struct span without_quotes(struct span text)
{
    bool is_quoted = text.len >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
                     text.data[text.len - 1] == text.data[0];
    return is_quoted ? (struct span){text.data + 1, text.len - 2} : text;
}

static void send_result(struct e2b_line_sink sink, struct span display, bool is_main)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf compact = {.max = display.len};
    AUTO_BUF struct buf extra = {.max = display.len};
    json_add_compact(&compact, display);
    struct buf line = begin_line("result", display.len);
    for (struct json_members form = {.rest = buf_span(&compact)}; json_next(&form);) {
        struct span type = json_string(form.key, &arena);
        const char *format = format_of(type);
        if (span_is(type, "text/plain"))
            json_put_span(&line, format, without_quotes(json_string(form.value, &arena)));
        else if (format)
            json_put_raw(&line, format, form.value);
        else if (!span_is(type, VALUE_MARK))
            json_put_member(&extra, form.key, form.value);
    }
    json_open_object(&line, "extra");
    buf_add_span(&line, buf_span(&extra));
    json_close_object(&line);
    json_put_bool(&line, "is_main_result", is_main);
    send_line(sink, &line);
}

/* Only Python marks it, and a display that had no room has lost its mark. */
static const char *find_main_display(const struct result_view *turn)
{
    struct span value = json_get_non_null(turn->json, "value");
    const char *found = NULL;
    for (struct json_members each = {.rest = turn->displays_json}; json_next(&each);) {
        if (json_get(each.value, VALUE_MARK).data)
            return each.value.data;
        if (value.data && json_equal(json_get(each.value, "text/plain"), value))
            found = each.value.data;
    }
    return found;
}

/* Errors. */

static void send_error(struct e2b_line_sink sink, struct cell_error error)
{
    struct buf line = begin_line("error", error.name.len + error.value.len + error.traceback.len);
    json_put_span(&line, "name", error.name);
    json_put_span(&line, "value", error.value);
    json_put_span(&line, "traceback", error.traceback);
    send_line(sink, &line);
}

static struct cell_error named_error(const char *name, const char *value)
{
    return (struct cell_error){
        .name = span_of(name),
        .value = span_of(value ?: ""),
        .traceback = span_of(""),
    };
}

static const char *name_of_ending(const struct result_view *turn)
{
    static const char *const names[STATUS_COUNT] = {
        [STATUS_COMPILE_ERROR] = "SyntaxError",
        [STATUS_TIMEOUT] = "TimeLimitError",
        [STATUS_MEMORY_LIMIT] = "MemoryLimitError",
        [STATUS_DEPENDENCY_ERROR] = "DependencyError",
    };
    return result_view_has_error(turn, "policy_violation") ? "PolicyError" : names[turn->status];
}

bool e2b_is_outcome_of_code(const struct result_view *turn)
{
    return turn->status == STATUS_OK || turn->status == STATUS_ERROR || name_of_ending(turn);
}

/* The findings stand in for a traceback. */
static struct cell_error error_of_refusal(const struct result_view *turn, struct arena *arena)
{
    AUTO_BUF struct buf lines = {.max = MAX_NOTES_BYTES};
    for (struct json_members each = {.rest = turn->findings_json}; json_next(&each);) {
        struct finding_view finding = finding_view_decode(each.value, arena);
        if (finding.line)
            buf_printf(&lines, "line %lld: ", (long long)finding.line);
        buf_printf(&lines, "%s\n", finding.message);
    }
    struct cell_error error = named_error(name_of_ending(turn), turn->error_message);
    error.traceback = span_of(arena_copy(arena, buf_span(&lines)));
    return error;
}

static struct cell_error error_of(const struct result_view *turn, struct arena *arena)
{
    if (turn->status == STATUS_REJECTED)
        return error_of_refusal(turn, arena);
    if (turn->status != STATUS_ERROR)
        return named_error(name_of_ending(turn), turn->error_message);
    if (json_get_non_null(turn->json, "exception").data ||
        !session_notes_interpreter_restarted(turn))
        return cell_error_of(turn, arena);
    return named_error("ContextRestarting",
                       arena_printf(arena,
                                    "the interpreter ended with exit code %d, and its "
                                    "variables are gone",
                                    turn->exit_code));
}

static void send_end(struct e2b_line_sink sink)
{
    struct buf line = begin_line("end_of_execution", 0);
    send_line(sink, &line);
}

static void send_count(struct e2b_line_sink sink, struct span count)
{
    struct buf line = begin_line("number_of_executions", count.len);
    json_put_raw(&line, "execution_count", count);
    send_line(sink, &line);
}

void e2b_send_outcome(struct e2b_line_sink sink, const struct result_view *turn)
{
    AUTO_ARENA struct arena arena = {0};
    struct span count = json_get_non_null(turn->json, "turn");
    if (count.data)
        send_count(sink, count);
    const char *main_display = find_main_display(turn);
    for (struct json_members each = {.rest = turn->displays_json}; json_next(&each);)
        send_result(sink, each.value, each.value.data == main_display);
    if (turn->status != STATUS_OK)
        send_error(sink, error_of(turn, &arena));
    send_end(sink);
}

void e2b_send_fault(struct e2b_line_sink sink, const char *message)
{
    send_error(sink, named_error("SandboxError", message));
    send_end(sink);
}
