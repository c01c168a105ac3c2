#include "job/mask.h"

#include <string.h>
#include <sys/param.h>

#define MASK "***"

struct match {
    size_t len;   /* Of the longest secret that starts here. */
    bool pending; /* The text ends in what may become one. */
};

static struct match match_at(struct strings secrets, struct span text)
{
    struct match match = {0};
    for (size_t i = 0; i < secrets.count; i++) {
        const char *secret = secrets.items[i];
        size_t same = 0;
        while (same < text.len && secret[same] && secret[same] == text.data[same])
            same++;
        if (!secret[same])
            match.len = MAX(match.len, same);
        else
            match.pending |= same == text.len;
    }
    return match;
}

/* Returns how much of the text it has dealt with. */
static size_t scan(struct strings secrets, struct span text, bool last, struct buf *out)
{
    size_t copied = 0;
    size_t at = 0;
    while (at < text.len) {
        struct match match = match_at(secrets, (struct span){text.data + at, text.len - at});
        if (match.pending && !last)
            break;
        if (match.len) {
            buf_add(out, text.data + copied, at - copied);
            buf_add_text(out, MASK);
            copied = at + match.len;
        }
        at += MAX(match.len, 1);
    }
    buf_add(out, text.data + copied, at - copied);
    return at;
}

size_t mask_room(const struct masker *masker, size_t len)
{
    return (masker->held.len + len) * strlen(MASK);
}

void masker_add(struct masker *masker, struct span bytes, bool last, struct buf *out)
{
    struct buf *held = &masker->held;
    held->max = MAX(held->max, held->len + bytes.len);
    buf_add_span(held, bytes);
    buf_drop_front(held, scan(masker->secrets, buf_span(held), last, out));
}

void masker_free(struct masker *masker)
{
    buf_free(&masker->held);
}

static struct span masked(struct strings secrets, struct span text, struct arena *arena)
{
    AUTO_BUF struct buf out = {.max = text.len * strlen(MASK)};
    if (!text.len)
        return text;
    scan(secrets, text, true, &out);
    if (out.len == text.len && memcmp(buf_text(&out), text.data, text.len) == 0)
        return text;
    return (struct span){arena_copy(arena, buf_span(&out)), out.len};
}

void mask_reports(struct strings secrets, struct execution *execution)
{
    struct arena *arena = &execution->arena;
    if (!secrets.count)
        return;
    execution->data = masked(secrets, execution->data, arena);
    execution->exception = masked(secrets, execution->exception, arena);
    execution->value = masked(secrets, execution->value, arena);
    for (struct output_file *file = execution->files; file; file = file->next) {
        file->path = masked(secrets, span_of(file->path), arena).data;
        if (!file->content)
            continue;
        struct span content = masked(secrets, (struct span){file->content, file->size}, arena);
        file->content = (char *)content.data;
        file->size = content.len;
    }
}
