#include "gateway/api/sandbox_fusion/jupyter_cell.h"

#include <string.h>

#include "common/json_write.h"
#include "gateway/api/cells.h"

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

static void put_errors(struct buf *out, const struct result_view *turn)
{
    AUTO_ARENA struct arena arena = {0};
    json_open_array(out, "error");
    if (turn->status != STATUS_OK) {
        struct cell_error error = cell_error_of(turn, &arena);
        json_open_object(out, NULL);
        json_put_span(out, "ename", error.name);
        json_put_span(out, "evalue", error.value);
        put_lines(out, "traceback", error.traceback);
        json_close_object(out);
    }
    json_close_array(out);
}

void fusion_put_cell(struct buf *out, const struct result_view *turn)
{
    json_open_object(out, NULL);
    json_put_raw(out, "stdout", turn->streams[STREAM_STDOUT].text_json);
    json_put_raw(out, "stderr", turn->streams[STREAM_STDERR].text_json);
    json_put_raw(out, "display", turn->displays_json.data ? turn->displays_json : span_of("[]"));
    put_errors(out, turn);
    json_close_object(out);
}
