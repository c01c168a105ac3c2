#include "job/mask.h"

#include <string.h>
#include <sys/param.h>

#include "common/json.h"
#include "common/json_write.h"

#define MASK "***"

/* A digit becomes "***", with its quotes. */
enum { MOST_GROWTH = 6 };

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

struct span mask_text(struct strings secrets, struct span text, struct arena *arena)
{
    AUTO_BUF struct buf out = {.max = text.len * strlen(MASK)};
    if (!text.len)
        return text;
    scan(secrets, text, true, &out);
    if (out.len == text.len && memcmp(buf_text(&out), text.data, text.len) == 0)
        return text;
    return (struct span){arena_copy(arena, buf_span(&out)), out.len};
}

/* The length of the string, number or word that starts checked JSON; 0 at anything else. */
static size_t token_length(struct span json)
{
    size_t len = 0;
    if (*json.data != '"') {
        while (len < json.len && !strchr("[]{},: \t\r\n", json.data[len]))
            len++;
        return len;
    }
    for (len = 1; json.data[len] != '"'; len++)
        len += json.data[len] == '\\';
    return len + 1;
}

static void add_masked_token(struct strings secrets, struct span token, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct span text = *token.data == '"' ? json_string(token, &arena) : token;
    struct span masked = mask_text(secrets, text, &arena);
    if (masked.data == text.data) {
        buf_add_span(out, token);
        return;
    }
    AUTO_BUF struct buf quoted = {.max = MOST_GROWTH * token.len};
    json_put_span(&quoted, NULL, masked);
    buf_add_span(out, buf_span(&quoted));
}

/* Token by token, so that no escape hides a secret and the JSON stays JSON: a number with a secret
 * in it becomes a string. The last pass is for a secret that is itself a JSON document. */
static struct span mask_json(struct strings secrets, struct span text, struct arena *arena)
{
    struct span json = {0};
    struct error ignored = {0};
    if (!json_check(text, &json, &ignored))
        return mask_text(secrets, text, arena);
    AUTO_BUF struct buf out = {.max = MOST_GROWTH * json.len};
    for (size_t at = 0, len; at < json.len; at += MAX(len, 1)) {
        len = token_length((struct span){json.data + at, json.len - at});
        if (len)
            add_masked_token(secrets, (struct span){json.data + at, len}, &out);
        else
            buf_add(&out, json.data + at, 1);
    }
    return mask_text(secrets, (struct span){arena_copy(arena, buf_span(&out)), out.len}, arena);
}

/* A star a byte, so that sizes and offsets hold. */
static void mask_content(struct strings secrets, char *content, size_t size)
{
    for (size_t at = 0, len; at < size; at += MAX(len, 1)) {
        len = match_at(secrets, (struct span){content + at, size - at}).len;
        memset(content + at, '*', len);
    }
}

void mask_reports(struct strings secrets, struct execution *execution)
{
    struct arena *arena = &execution->arena;
    if (!secrets.count)
        return;
    execution->data = mask_json(secrets, execution->data, arena);
    execution->exception = mask_json(secrets, execution->exception, arena);
    execution->value = mask_text(secrets, execution->value, arena);
    for (struct output_file *file = execution->files; file; file = file->next) {
        file->path = mask_text(secrets, span_of(file->path), arena).data;
        if (file->content)
            mask_content(secrets, file->content, file->size);
    }
}
