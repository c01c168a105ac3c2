#include "sandbox/placeholders.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* What a JVM needs beside its heap. Its collector's tables grow with the heap. */
    RUNTIME_MB = 44,
    HEAP_MB_PER_TABLE_MB = 64,
    /* The most that a JVM accepts. */
    MAX_STACK_MB = 1024,
};

static uint64_t heap_mb(uint32_t memory_mb)
{
    return memory_mb - MIN(RUNTIME_MB + memory_mb / HEAP_MB_PER_TABLE_MB, memory_mb / 2);
}

/* Adds the value of the placeholder that `text` starts with, or else the text up to the next.
 * Returns the rest. */
static const char *add_next(struct buf *out, const char *text, uint32_t memory_mb)
{
    /* Not all of it, so that a program can catch an overflow and still have its data. */
    uint64_t stack_mb = MIN(MIN(heap_mb(memory_mb), memory_mb - memory_mb / 4), MAX_STACK_MB);
    const struct {
        const char *name;
        uint64_t value;
    } placeholders[] = {
        {"{heap_mb}", heap_mb(memory_mb)},
        {"{stack_kb}", stack_mb * KIB},
        {"{stack_bytes}", stack_mb * MIB},
    };
    for (size_t i = 0; i < ARRAY_LEN(placeholders); i++) {
        if (starts_with(text, placeholders[i].name)) {
            buf_printf(out, "%" PRIu64, placeholders[i].value);
            return text + strlen(placeholders[i].name);
        }
    }
    size_t len = 1 + strcspn(text + 1, "{");
    buf_add(out, text, len);
    return text + len;
}

static void add_filled(struct buf *out, const char *text, uint32_t memory_mb)
{
    while (*text)
        text = add_next(out, text, memory_mb);
}

void placeholders_add_fields(struct buf *fields, enum field_tag tag, struct strings texts,
                             uint32_t memory_mb)
{
    for (size_t i = 0; i < texts.count; i++) {
        AUTO_BUF struct buf filled = {.max = FRAME_MAX_PAYLOAD};
        add_filled(&filled, texts.items[i], memory_mb);
        frame_field_add(fields, tag, buf_text(&filled));
    }
}

void placeholders_append_copies(struct arena *arena, struct strings *to, struct strings from,
                                uint32_t memory_mb)
{
    size_t first = to->count;
    arena_append_copies(arena, to, from);
    for (size_t i = first; i < to->count; i++) {
        AUTO_BUF struct buf filled = {.max = FRAME_MAX_PAYLOAD};
        add_filled(&filled, to->items[i], memory_mb);
        to->items[i] = arena_copy(arena, buf_span(&filled));
    }
}
