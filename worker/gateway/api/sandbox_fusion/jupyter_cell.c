#include "gateway/api/sandbox_fusion/jupyter_cell.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"

/* Returns where the last `part` before `end` starts, or `end`. */
static size_t find_last(struct span text, size_t end, const char *part)
{
    size_t len = strlen(part);
    for (size_t at = end; at >= len; at--)
        if (memcmp(text.data + at - len, part, len) == 0)
            return at - len;
    return end;
}

static bool follows(struct span text, size_t at, const char *part)
{
    return at >= strlen(part) && starts_with(text.data + at - strlen(part), part);
}

/* A notebook keeps it out of stderr, which it ends. Returns where it starts. */
static size_t find_traceback(struct span text)
{
    static const char heading[] = "Traceback (most recent call last):\n";
    size_t start = find_last(text, text.len, heading);
    if (start == text.len)
        return find_last(text, text.len, "  File \""); /* A syntax error has no heading. */
    while (follows(text, start, "another exception occurred:\n\n") ||
           follows(text, start, "the following exception:\n\n")) {
        size_t earlier = find_last(text, start, heading);
        if (earlier == start)
            break;
        start = earlier;
    }
    return start;
}

static void put_lines(struct buf *out, const char *name, struct span text)
{
    json_open_array(out, name);
    while (text.len) {
        const char *newline = memchr(text.data, '\n', text.len);
        size_t len = newline ? (size_t)(newline - text.data) : text.len;
        json_put_span(out, NULL, span_take(&text, len));
        span_take(&text, newline ? 1 : 0);
    }
    json_close_array(out);
}

static void put_errors(struct buf *out, const struct result_view *turn, struct span exception,
                       struct span traceback)
{
    char code[16];
    text_format(code, sizeof code, "%d", turn->exit_code);
    json_open_array(out, "error");
    if (turn->status != STATUS_OK) {
        json_open_object(out, NULL);
        if (exception.data) {
            json_put_raw(out, "ename", json_get(exception, "type"));
            json_put_raw(out, "evalue", json_get(exception, "message"));
        } else {
            json_put_text(out, "ename", "SystemExit");
            json_put_text(out, "evalue", code);
        }
        put_lines(out, "traceback", traceback);
        json_close_object(out);
    }
    json_close_array(out);
}

void fusion_put_cell(struct buf *out, const struct result_view *turn)
{
    AUTO_ARENA struct arena arena = {0};
    struct span exception = json_get_non_null(turn->json, "exception");
    struct span rest = result_view_text(turn, STREAM_STDERR, &arena);
    json_open_object(out, NULL);
    json_put_raw(out, "stdout", turn->streams[STREAM_STDOUT].text_json);
    json_put_span(out, "stderr",
                  span_take(&rest, exception.data ? find_traceback(rest) : rest.len));
    json_put_raw(out, "display", turn->displays_json.data ? turn->displays_json : span_of("[]"));
    put_errors(out, turn, exception, rest);
    json_close_object(out);
}
