#include "job/secret_mask.h"

#include <string.h>
#include <sys/param.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "guest/frame.h"

#define MASK "***"

/* A digit becomes "***", with its quotes. */
enum { MAX_GROWTH = 6 };

/* A shorter start or end of a secret, where it may be the program's own text, is left as it is. */
enum { MIN_START_BYTES = 4, MIN_END_BYTES = 8 };

struct secret_match {
    size_t len;   /* Of the longest secret that starts here. */
    bool pending; /* The text ends in what may become one. */
};

static void match_one(struct secret_match *match, const char *secret, struct span text)
{
    size_t same = 0;
    while (same < text.len && secret[same] && secret[same] == text.data[same])
        same++;
    if (!secret[same])
        match->len = MAX(match->len, same);
    else if (same == text.len)
        match->pending = true;
}

static struct secret_match match_at(struct strings secrets, struct span text)
{
    struct secret_match match = {0};
    for (size_t i = 0; i < secrets.count; i++)
        match_one(&match, secrets.items[i], text);
    return match;
}

/* The start of a secret may have been dropped, with the rest of the output between two turns. */
static void match_ends(struct secret_match *match, struct strings secrets, struct span text)
{
    for (size_t i = 0; i < secrets.count; i++) {
        size_t len = strlen(secrets.items[i]);
        for (size_t from = 1; from + MIN_END_BYTES <= len; from++)
            match_one(match, secrets.items[i] + from, text);
    }
}

/* Adds those of the text's bytes `from` to `to` that no earlier turn has shown. */
static void add_unshown(const struct masker *masker, struct span text, size_t from, size_t to,
                        struct buf *out)
{
    from = MAX(from, masker->shown);
    if (from < to)
        buf_add(out, text.data + from, to - from);
}

/* Returns how much of the text it has dealt with. */
static size_t add_masked(const struct masker *masker, struct span text, bool last, struct buf *out)
{
    size_t copied = 0;
    size_t at = 0;
    while (at < text.len) {
        struct span rest = {text.data + at, text.len - at};
        struct secret_match match = match_at(masker->secrets, rest);
        if (masker->starts_turn && at == masker->shown)
            match_ends(&match, masker->secrets, rest);
        if (match.pending && !last)
            break;
        if (match.len && at + match.len > masker->shown) {
            add_unshown(masker, text, copied, at, out);
            buf_add_text(out, MASK);
            copied = at + match.len;
        }
        at += MAX(match.len, 1);
    }
    add_unshown(masker, text, copied, at, out);
    return at;
}

/* Where the start of a secret that the text ends in begins, or else the text's length. */
static size_t find_unfinished(struct strings secrets, struct span text)
{
    size_t at = 0;
    while (at < text.len) {
        struct secret_match match = match_at(secrets, (struct span){text.data + at, text.len - at});
        if (match.pending)
            break;
        at += MAX(match.len, 1);
    }
    return at;
}

struct masker masker_create(struct strings secrets, struct buf *unfinished)
{
    struct masker masker = {.secrets = secrets, .unfinished = unfinished};
    if (unfinished) {
        masker.starts_turn = true;
        masker.shown = masker.held.max = unfinished->len;
        buf_add_span(&masker.held, buf_span(unfinished));
    }
    return masker;
}

size_t masker_max_output(const struct masker *masker, size_t len)
{
    return (masker->held.len + len) * strlen(MASK);
}

void masker_add(struct masker *masker, struct span bytes, struct buf *out)
{
    struct buf *held = &masker->held;
    held->max = MAX(held->max, held->len + bytes.len);
    buf_add_span(held, bytes);
    size_t done = add_masked(masker, buf_span(held), false, out);
    buf_drop_front(held, done);
    if (done > masker->shown)
        masker->starts_turn = false;
    masker->shown -= MIN(masker->shown, done);
}

void masker_end(struct masker *masker, bool was_killed, struct buf *out)
{
    struct span held = buf_span(&masker->held);
    size_t start = find_unfinished(masker->secrets, held);
    struct span unfinished = {held.data + start, held.len - start};
    bool hides =
        was_killed ? unfinished.len > 0 : masker->unfinished && unfinished.len >= MIN_START_BYTES;
    add_masked(masker, (struct span){held.data, hides ? start : held.len}, true, out);
    if (hides && held.len > masker->shown)
        buf_add_text(out, MASK);
    if (masker->unfinished) {
        buf_free(masker->unfinished);
        *masker->unfinished = (struct buf){.max = unfinished.len};
        buf_add_span(masker->unfinished, unfinished);
    }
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
    add_masked(&(struct masker){.secrets = secrets}, text, true, &out);
    if (out.len == text.len && memcmp(buf_text(&out), text.data, text.len) == 0)
        return text;
    return (struct span){arena_copy(arena, buf_span(&out)), out.len};
}

struct span mask_cut_text(struct strings secrets, struct span text, struct arena *arena)
{
    static const char dots[] = "...";
    struct span kept = {text.data, text.len - MIN(text.len, strlen(dots))};
    if (text.len < strlen(dots) || memcmp(kept.data + kept.len, dots, strlen(dots)) != 0)
        return mask_text(secrets, text, arena);
    size_t start = find_unfinished(secrets, kept);
    if (start == kept.len)
        return mask_text(secrets, text, arena);
    AUTO_BUF struct buf out = {.max = text.len * strlen(MASK)};
    buf_add_span(&out, mask_text(secrets, (struct span){text.data, start}, arena));
    buf_add_text(&out, dots);
    return (struct span){arena_copy(arena, buf_span(&out)), out.len};
}

static bool starts_with_part(struct strings secrets, const char *text)
{
    if (strnlen(text, MIN_END_BYTES) < MIN_END_BYTES)
        return false;
    for (size_t i = 0; i < secrets.count; i++)
        if (memmem(secrets.items[i], strlen(secrets.items[i]), text, MIN_END_BYTES))
            return true;
    return false;
}

void mask_parts(struct strings secrets, char *text)
{
    AUTO_BUF struct buf out = {.max = strlen(text)};
    struct span whole = span_of(text);
    size_t hidden_until = 0;
    bool was_hidden = false;
    for (size_t at = 0, len; at < whole.len; at += len) {
        len = utf8_step((struct span){text + at, whole.len - at}, &(bool){false});
        if (starts_with_part(secrets, text + at))
            hidden_until = at + MIN_END_BYTES;
        if (at >= hidden_until)
            buf_add(&out, text + at, len);
        else if (!was_hidden)
            buf_add_text(&out, MASK);
        was_hidden = at < hidden_until;
    }
    memcpy(text, buf_text(&out), out.len + 1);
}

/* A launcher cuts only a very long text. */
static struct span mask_reported_text(struct strings secrets, struct span text, struct arena *arena)
{
    if (text.len < MAX_VALUE_BYTES - KIB)
        return mask_text(secrets, text, arena);
    return mask_cut_text(secrets, text, arena);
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
        if (json.data[len] == '\\')
            len++;
    return len + 1;
}

typedef struct span text_mask(struct strings secrets, struct span text, struct arena *arena);

static void add_masked_token(struct strings secrets, struct span token, text_mask *mask,
                             struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct span text = *token.data == '"' ? json_string(token, &arena) : token;
    struct span masked = mask(secrets, text, &arena);
    if (masked.data == text.data) {
        buf_add_span(out, token);
        return;
    }
    AUTO_BUF struct buf quoted = {.max = MAX_GROWTH * token.len};
    json_put_span(&quoted, NULL, masked);
    buf_add_span(out, buf_span(&quoted));
}

/* Token by token, so that no escape hides a secret and the JSON stays JSON: a number with a secret
 * in it becomes a string. The last pass is for a secret that is itself a JSON document. */
static struct span mask_json(struct strings secrets, struct span text, text_mask *mask,
                             struct arena *arena)
{
    struct span json = {0};
    struct error ignored = {0};
    if (!json_check(text, &json, &ignored))
        return mask_text(secrets, text, arena);
    AUTO_BUF struct buf out = {.max = MAX_GROWTH * json.len};
    for (size_t at = 0, len; at < json.len; at += MAX(len, 1)) {
        len = token_length((struct span){json.data + at, json.len - at});
        if (len)
            add_masked_token(secrets, (struct span){json.data + at, len}, mask, &out);
        else
            buf_add(&out, json.data + at, 1);
    }
    return mask_text(secrets, (struct span){arena_copy(arena, buf_span(&out)), out.len}, arena);
}

struct file_masker file_masker_create(struct strings secrets)
{
    struct file_masker masker = {.secrets = secrets};
    for (size_t i = 0; i < secrets.count; i++)
        masker.starts_secret[(unsigned char)*secrets.items[i]] = true;
    return masker;
}

/* Every place is tried, also within a secret, so that a piece of a file gets the stars that the
 * whole file would. */
size_t file_masker_mask(struct file_masker *masker, char *content, size_t size, bool is_last)
{
    for (size_t at = 0; at < size; at++) {
        if (masker->starts_secret[(unsigned char)content[at]]) {
            struct secret_match match =
                match_at(masker->secrets, (struct span){content + at, size - at});
            if (match.pending && !is_last)
                return at;
            masker->stars = MAX(masker->stars, match.len);
        }
        if (masker->stars) {
            content[at] = '*';
            masker->stars--;
        }
    }
    return size;
}

size_t mask_cut_bytes(size_t start_bytes)
{
    return start_bytes >= MIN_START_BYTES ? start_bytes : 0;
}

static void mask_content(struct strings secrets, char *content, size_t size, bool was_killed)
{
    struct file_masker masker = file_masker_create(secrets);
    size_t done = file_masker_mask(&masker, content, size, false);
    if (was_killed && mask_cut_bytes(size - done))
        memset(content + done, '*', size - done);
    else
        file_masker_mask(&masker, content + done, size - done, true);
}

size_t mask_margin(struct strings secrets)
{
    size_t margin = 0;
    for (size_t i = 0; i < secrets.count; i++)
        margin = MAX(margin, strlen(secrets.items[i]) - 1);
    return margin;
}

/* An image is in base64 there, and gets the stars that its copy in `files` gets. */
static struct span mask_displayed_text(struct strings secrets, struct span text,
                                       struct arena *arena)
{
    AUTO_BUF struct buf bytes = {.max = text.len};
    AUTO_BUF struct buf again = {0};
    if (base64_decode(&bytes, text) && bytes.len &&
        mask_text(secrets, buf_span(&bytes), arena).data != bytes.data) {
        mask_content(secrets, bytes.data, bytes.len, false);
        again.max = base64_encoded_size(bytes.len);
        base64_add(&again, buf_span(&bytes));
        text = (struct span){arena_copy(arena, buf_span(&again)), again.len};
    }
    return mask_reported_text(secrets, text, arena);
}

void mask_reports(struct strings secrets, bool was_killed, struct execution *execution)
{
    struct arena *arena = &execution->arena;
    if (!secrets.count)
        return;
    execution->data = mask_json(secrets, execution->data, mask_text, arena);
    execution->exception = mask_json(secrets, execution->exception, mask_reported_text, arena);
    execution->value = mask_reported_text(secrets, execution->value, arena);
    execution->displays = mask_json(secrets, execution->displays, mask_displayed_text, arena);
    for (struct output_file *file = execution->files; file; file = file->next) {
        file->path = mask_text(secrets, span_of(file->path), arena).data;
        if (file->target)
            file->target = mask_text(secrets, span_of(file->target), arena).data;
        if (file->content)
            mask_content(secrets, file->content, file->size, was_killed);
    }
}
