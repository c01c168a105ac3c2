#include "client/output_merger.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"

#define MAX_REMEMBERED_BYTES (64 * MIB)
#define NOTE_START "\n[... "
#define NOTE_END " bytes cut ...]\n"

enum { NOTE_REACH = 64 };

static struct span after(struct span bytes, size_t count)
{
    return count < bytes.len ? (struct span){bytes.data + count, bytes.len - count} : span_of("");
}

static void show(const struct output_merger *merger, int index, struct span bytes)
{
    if (bytes.len)
        merger->show(merger->context, index, bytes);
}

/* Passes over what an earlier attempt showed, and returns the bytes that are new. */
static struct span skip_shown(struct output_merger *merger, int index, struct span bytes)
{
    struct output_merger_stream *stream = &merger->streams[index];
    size_t overlap = MIN(bytes.len, stream->shown.len - stream->position);
    if (overlap && memcmp(stream->shown.data + stream->position, bytes.data, overlap) != 0) {
        merger->restart(merger->context);
        buf_truncate(&stream->shown, stream->position);
        show(merger, index, buf_span(&stream->shown));
        return bytes;
    }
    stream->position += overlap;
    return after(bytes, overlap);
}

static void rewind_streams(struct output_merger *merger)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        merger->streams[i].shown.max = MAX_REMEMBERED_BYTES;
        merger->streams[i].position = 0;
        merger->streams[i].held = false;
    }
    merger->next_seq = 0;
}

void output_merger_add(void *context, const struct output_piece *piece)
{
    struct output_merger *merger = context;
    struct output_merger_stream *stream = &merger->streams[piece->stream];
    if (piece->seq == 0)
        rewind_streams(merger);
    if (piece->seq != merger->next_seq)
        return; /* One was lost, so all that follow are of no use. */
    merger->next_seq++;
    if (stream->held || !piece->text.len)
        return;

    struct span text = piece->text;
    const char *replacement =
        memmem(text.data, text.len, UTF8_REPLACEMENT, strlen(UTF8_REPLACEMENT));
    if (replacement)
        text.len = (size_t)(replacement - text.data);
    text = skip_shown(merger, piece->stream, text);
    bool remembered = buf_add_span(&stream->shown, text);
    stream->held = replacement || !remembered;
    if (remembered) {
        stream->position += text.len;
        show(merger, piece->stream, text);
    }
}

struct cut_stream {
    struct span head, tail;
    uint64_t gap; /* 0 if it is not known. */
};

/* The note stands in the middle; a program may have printed look-alikes elsewhere. Under a very
 * small limit there is none. A NUL must follow the bytes. */
static struct cut_stream split_at_note(struct span bytes)
{
    size_t middle = bytes.len / 2;
    for (size_t back = 0; back <= MIN(middle, NOTE_REACH); back++) {
        const char *note = bytes.data + middle - back;
        if (!starts_with(note, NOTE_START))
            continue;
        char *end = NULL;
        uint64_t gap = strtoull(note + strlen(NOTE_START), &end, 10);
        if (starts_with(end, NOTE_END))
            return (struct cut_stream){
                .head = {bytes.data, middle - back},
                .tail = after(bytes, (size_t)(end - bytes.data) + strlen(NOTE_END)),
                .gap = gap,
            };
    }
    struct span head = utf8_head(bytes, middle > 2 ? middle - 2 : 0);
    return (struct cut_stream){.head = head, .tail = after(bytes, head.len)};
}

/* Streaming may have gone past the head that the result keeps, or even into its tail. */
static void finish_cut(struct output_merger *merger, int index, struct span bytes)
{
    struct output_merger_stream *stream = &merger->streams[index];
    struct cut_stream parts = split_at_note(bytes);
    show(merger, index, skip_shown(merger, index, parts.head));
    size_t beyond_head = stream->shown.len - stream->position;
    stream->cut = !parts.gap || beyond_head < parts.gap;
    char note[64] = "";
    if (beyond_head < parts.gap)
        text_format(note, sizeof note, NOTE_START "%" PRIu64 NOTE_END, parts.gap - beyond_head);
    show(merger, index, span_of(note));
    show(merger, index, stream->cut ? parts.tail : after(parts.tail, beyond_head - parts.gap));
}

void output_merger_finish(struct output_merger *merger, const struct result_view *result)
{
    rewind_streams(merger);
    for (int i = 0; i < STREAM_COUNT; i++) {
        AUTO_ARENA struct arena arena = {0};
        struct span bytes = result_view_bytes(result, i, &arena);
        if (bytes.len && result->streams[i].truncated)
            finish_cut(merger, i, bytes);
        else
            show(merger, i, skip_shown(merger, i, bytes));
    }
}

void output_merger_free(struct output_merger *merger)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        buf_free(&merger->streams[i].shown);
}
