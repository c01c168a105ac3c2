#include "session/held_secrets.h"

#include <string.h>

#include "common/percent.h"
#include "guest/archive.h"
#include "job/secret_encodings.h"

struct watched_secret {
    const char *value;
    struct span bare;
    bool is_found;
};

/* Interpreters save a string in quotes, with escapes, or in wide characters. Without what those
 * add, all such spellings are the same. Works in place, and returns the new length. */
static size_t make_bare(char *text, size_t len)
{
    static const char replacements[256] = {['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    size_t kept = 0;
    for (size_t i = 0; i < len; i++)
        if (text[i] && text[i] != '\\' && text[i] != '\'')
            text[kept++] = (char)(replacements[(unsigned char)text[i]] ?: text[i]);
    return kept;
}

struct held_secrets held_secrets_watch(struct strings values)
{
    struct held_secrets held = {0};
    if (values.count)
        held.watched = arena_alloc(&held.arena, values.count * sizeof *held.watched);
    for (; held.count < values.count; held.count++) {
        const char *value = values.items[held.count];
        char *bare = arena_copy(&held.arena, span_of(value));
        size_t len = make_bare(bare, strlen(bare));
        held.watched[held.count] = (struct watched_secret){.value = value, .bare = {bare, len}};
        held.longest = MAX(held.longest, len);
    }
    return held;
}

static bool contains(struct span text, struct span part)
{
    return part.len && memmem(text.data, text.len, part.data, part.len);
}

void held_secrets_scan(struct held_secrets *held, struct span bytes)
{
    struct buf *window = &held->window;
    size_t start = window->len;
    if (held->count == 0 || bytes.len == 0)
        return;
    window->max = MAX(window->max, start + bytes.len);
    buf_add_span(window, bytes);
    buf_truncate(window, start + make_bare(window->data + start, bytes.len));
    for (struct watched_secret *each = held->watched; each < held->watched + held->count; each++)
        each->is_found = each->is_found || contains(buf_span(window), each->bare);
    buf_drop_front(window, window->len - MIN(window->len, held->longest));
}

void held_secrets_scan_files(struct held_secrets *held, struct span chunk)
{
    for (struct archive_record record; held->count && archive_take(&chunk, &record);) {
        held_secrets_scan(held, span_of(record.path ?: ""));
        held_secrets_scan(held, record.data);
    }
}

/* A value comes before its escaped spellings. Listing those would have each fork escape them again.
 */
static bool is_other_spelling(const struct held_secrets *held, size_t index)
{
    struct span bare = held->watched[index].bare;
    for (const struct watched_secret *each = held->watched; each < held->watched + index; each++)
        if (each->is_found && each->bare.len == bare.len && contains(each->bare, bare))
            return true;
    return false;
}

struct strings held_secrets_list(const struct held_secrets *held, struct arena *arena)
{
    struct strings list = {.items = arena_alloc(arena, held->count * sizeof *list.items)};
    for (size_t i = 0; i < held->count; i++)
        if (held->watched[i].is_found && !is_other_spelling(held, i))
            list.items[list.count++] = percent_encode_name(held->watched[i].value, arena);
    return list;
}

void held_secrets_free(struct held_secrets *held)
{
    buf_free(&held->window);
    arena_free(&held->arena);
}

void held_secrets_mask_too(struct strings listed, struct strings *values, struct arena *arena)
{
    AUTO_ARENA struct arena scratch = {0};
    struct strings former = {.items = arena_alloc(&scratch, listed.count * sizeof *former.items)};
    for (size_t i = 0; i < listed.count; i++) {
        const char *value = percent_decode(listed.items[i], &scratch);
        if (*value && !strings_have(*values, value))
            former.items[former.count++] = value;
    }
    if (former.count)
        arena_append_copies(arena, values, secret_encodings_of(former, &scratch));
}
