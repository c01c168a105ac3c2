#include "job/capture.h"

#include <inttypes.h>

#include "common/utf8.h"

enum { NOTE_BYTES = 48, SMALLEST_WITH_NOTE = 256 };

size_t capture_tail_bytes(size_t limit)
{
    return limit - limit / 2;
}

struct capture capture_create(size_t limit)
{
    return (struct capture){
        /* One more than the limit, to see whether a cut there would split a character. */
        .head.max = limit + 1,
        .tail.max = 2 * capture_tail_bytes(limit),
        .limit = limit,
    };
}

void capture_add(struct capture *capture, struct span bytes)
{
    size_t for_head = MIN(bytes.len, capture->head.max - capture->head.len);
    bool was_whole = capture->head.len < capture->head.max;
    buf_add(&capture->head, bytes.data, for_head);
    capture->total += bytes.len;
    if (capture->head.len < capture->head.max)
        return;
    if (was_whole)
        buf_add_rolling(&capture->tail, buf_span(&capture->head));
    buf_add_rolling(&capture->tail, (struct span){bytes.data + for_head, bytes.len - for_head});
}

bool capture_render(const struct capture *capture, size_t max, struct buf *out)
{
    max = MIN(max, capture->limit);
    if (capture->total <= max) {
        buf_add_span(out, buf_span(&capture->head));
        return false;
    }
    size_t text_bytes = max < SMALLEST_WITH_NOTE ? max : max - NOTE_BYTES;
    struct span head = utf8_head(buf_span(&capture->head), text_bytes / 2);
    struct span tail = utf8_tail(buf_span(capture->tail.len ? &capture->tail : &capture->head),
                                 text_bytes - text_bytes / 2);
    buf_add_span(out, head);
    if (text_bytes < max)
        buf_printf(out, "\n[... %" PRIu64 " bytes cut ...]\n",
                   capture->total - head.len - tail.len);
    buf_add_span(out, tail);
    return true;
}

void capture_free(struct capture *capture)
{
    buf_free(&capture->head);
    buf_free(&capture->tail);
}
