#include "common/utf8.h"

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static size_t length_from_first_byte(unsigned char first)
{
    if (first < 0xE0)
        return 2;
    return first < 0xF0 ? 3 : 4;
}

/* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
static bool may_follow(unsigned char first, unsigned char second)
{
    if (!is_continuation((char)second))
        return false;
    switch (first) {
    case 0xE0:
        return second >= 0xA0;
    case 0xED:
        return second <= 0x9F;
    case 0xF0:
        return second >= 0x90;
    case 0xF4:
        return second <= 0x8F;
    default:
        return true;
    }
}

size_t utf8_step(struct span bytes, bool *valid)
{
    const unsigned char *at = (const unsigned char *)bytes.data;
    *valid = at[0] < 0x80;
    if (at[0] < 0xC2 || at[0] > 0xF4)
        return 1;

    size_t wanted = length_from_first_byte(at[0]);
    if (bytes.len < 2 || !may_follow(at[0], at[1]))
        return 1;
    size_t len = 2;
    while (len < wanted && len < bytes.len && is_continuation(bytes.data[len]))
        len++;
    *valid = len == wanted;
    return len;
}

/* The length of the clean text at the start; *bad gets the length of what stopped it. */
static size_t clean_prefix(struct span bytes, size_t *bad)
{
    size_t at = 0;
    while (at < bytes.len) {
        bool valid = false;
        *bad = utf8_step((struct span){bytes.data + at, bytes.len - at}, &valid);
        if (!valid || bytes.data[at] == '\0')
            return at;
        at += *bad;
    }
    *bad = 0;
    return at;
}

bool utf8_is_text(struct span bytes)
{
    size_t bad = 0;
    return clean_prefix(bytes, &bad) == bytes.len;
}

void utf8_add_repaired(struct buf *out, struct span bytes)
{
    while (bytes.len) {
        size_t bad = 0;
        size_t clean = clean_prefix(bytes, &bad);
        buf_add(out, bytes.data, clean);
        if (bad)
            buf_add_text(out, UTF8_REPLACEMENT);
        bytes = (struct span){bytes.data + clean + bad, bytes.len - clean - bad};
    }
}

/* The code point that the bytes start with, if it changes the direction of text; or 0. */
static unsigned bidi_control_at(struct span bytes)
{
    const unsigned char *at = (const unsigned char *)bytes.data;
    if (at[0] == 0xD8 && bytes.len >= 2 && at[1] == 0x9C)
        return 0x061C;
    if (at[0] != 0xE2 || bytes.len < 3 || !is_continuation(bytes.data[1]) ||
        !is_continuation(bytes.data[2]))
        return 0;
    unsigned point = 0x2000 | (at[1] & 0x3FU) << 6 | (at[2] & 0x3FU);
    /* The marks; the line and paragraph separators, embeddings and overrides; the isolates. */
    bool controls = point == 0x200E || point == 0x200F || (point >= 0x2028 && point <= 0x202E) ||
                    (point >= 0x2066 && point <= 0x2069);
    return controls ? point : 0;
}

void utf8_add_json_escaped(struct buf *out, struct span json)
{
    size_t copied = 0;
    for (size_t at = 0; at < json.len; at++) {
        struct span rest = {json.data + at, json.len - at};
        unsigned control = bidi_control_at(rest);
        if (!control)
            continue;
        buf_add(out, json.data + copied, at - copied);
        buf_printf(out, "\\u%04x", control);
        copied = at + utf8_step(rest, &(bool){false});
    }
    buf_add(out, json.data + copied, json.len - copied);
}

void utf8_add_escaped(struct buf *out, struct span bytes)
{
    while (bytes.len) {
        bool valid = false;
        size_t len = utf8_step(bytes, &valid);
        unsigned char first = (unsigned char)bytes.data[0];
        unsigned char last = (unsigned char)bytes.data[len - 1];
        if (!valid)
            buf_add_text(out, UTF8_REPLACEMENT);
        else if (first == '\n')
            buf_add_text(out, "\\n");
        else if (first < 0x20 || first == 0x7F || (first == 0xC2 && last < 0xA0))
            buf_printf(out, "\\x%02x", last);
        else if (bidi_control_at(bytes))
            buf_printf(out, "\\u%04x", bidi_control_at(bytes));
        else
            buf_add(out, bytes.data, len);
        bytes = (struct span){bytes.data + len, bytes.len - len};
    }
}

struct span utf8_head(struct span bytes, size_t max)
{
    if (bytes.len <= max)
        return bytes;
    size_t len = max;
    while (len > 0 && max - len < 3 && is_continuation(bytes.data[len]))
        len--;
    return (struct span){bytes.data, len};
}

struct span utf8_tail(struct span bytes, size_t max)
{
    size_t start = bytes.len - MIN(max, bytes.len);
    for (int i = 0; i < 3 && start < bytes.len && is_continuation(bytes.data[start]); i++)
        start++;
    return (struct span){bytes.data + start, bytes.len - start};
}

static size_t encoded_length(uint32_t code_point)
{
    if (code_point < 0x80)
        return 1;
    if (code_point < 0x800)
        return 2;
    return code_point < 0x10000 ? 3 : 4;
}

size_t utf8_encode(uint32_t code_point, char *out)
{
    static const unsigned lead[] = {0, 0x00, 0xC0, 0xE0, 0xF0};
    size_t len = encoded_length(code_point);
    for (size_t i = len - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3F));
    out[0] = (char)(lead[len] | code_point);
    return len;
}
