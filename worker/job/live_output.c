#include "job/live_output.h"

#include <sys/param.h>

#include "common/json_write.h"
#include "common/utf8.h"

enum { LONGEST_CHARACTER = 4, LONGEST_ESCAPE = 6 };

struct live_output live_output_create(struct output_sink sink, const char *id, size_t limit)
{
    return (struct live_output){
        .sink = sink,
        .id = id,
        .pending = {{.max = limit}, {.max = limit}},
        .bytes_left = {limit, limit},
    };
}

void live_output_free(struct live_output *live)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        buf_free(&live->pending[i]);
}

void live_output_add(struct live_output *live, int stream, struct span bytes)
{
    size_t len = MIN(bytes.len, live->bytes_left[stream]);
    if (len == 0)
        return;
    if (!live->has_unsent)
        live->first = stream;
    live->has_unsent = true;
    live->bytes_left[stream] -= len;
    buf_add(&live->pending[stream], bytes.data, len);
}

/* The text without a last character of which only the start has come. */
static struct span whole_characters(struct span text)
{
    for (size_t back = 1; back < LONGEST_CHARACTER && back <= text.len; back++) {
        struct span end = {text.data + text.len - back, back};
        bool valid = false;
        if ((unsigned char)*end.data >= 0xC2 && utf8_step(end, &valid) == back && !valid)
            return (struct span){text.data, text.len - back};
    }
    return text;
}

static bool send_text(struct live_output *live, int stream, struct span text)
{
    AUTO_BUF struct buf message = {.max = LONGEST_ESCAPE * (text.len + MAX_ID_BYTES) + KIB};
    json_open_object(&message, NULL);
    json_put_text(&message, "id", live->id);
    json_put_int(&message, "seq", live->seq++);
    json_put_text(&message, "stream", stream == STREAM_STDOUT ? "stdout" : "stderr");
    json_put_span(&message, "text", text);
    json_close_object(&message);
    return live->sink.send(live->sink.context, buf_span(&message));
}

/* Returns whether there is more to send. */
static bool send_piece(struct live_output *live, int stream, bool last)
{
    struct buf *pending = &live->pending[stream];
    bool more = pending->len > LIVE_TEXT_BYTES;
    struct span text = {buf_text(pending), MIN(pending->len, LIVE_TEXT_BYTES)};
    if (more || !last || live->bytes_left[stream] == 0)
        text = whole_characters(text);
    if (text.len && !send_text(live, stream, text)) {
        live->bytes_left[stream] = 0;
        buf_free(pending);
        return false;
    }
    buf_drop_front(pending, text.len);
    return more;
}

static void send_pieces(struct live_output *live, bool last)
{
    int second = live->first == STREAM_STDOUT ? STREAM_STDERR : STREAM_STDOUT;
    bool first_has_more = send_piece(live, live->first, last);
    bool second_has_more = send_piece(live, second, last);
    live->has_unsent = first_has_more || second_has_more;
}

int64_t live_output_flush(struct live_output *live, int64_t now_ms)
{
    if (live->has_unsent && now_ms >= live->due_ms) {
        send_pieces(live, false);
        live->due_ms = now_ms + LIVE_INTERVAL_MS;
    }
    return live->has_unsent ? live->due_ms : INT64_MAX;
}

void live_output_finish(struct live_output *live)
{
    do
        send_pieces(live, true);
    while (live->has_unsent);
}
