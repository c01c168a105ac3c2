#include "common/percent.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"

const char *percent_encode_name(const char *name, struct arena *arena)
{
    struct span rest = span_of(name);
    AUTO_BUF struct buf out = {.max = 3 * rest.len};
    while (rest.len) {
        bool valid = false;
        size_t len = utf8_step(rest, &valid);
        if (valid && *rest.data != '%')
            buf_add_span(&out, span_take(&rest, len));
        else
            buf_printf(&out, "%%%02X", (unsigned char)*span_take(&rest, 1).data);
    }
    return arena_copy(arena, buf_span(&out));
}

/* 0 unless the text starts with an encoded byte. */
static char encoded_byte(struct span text)
{
    if (text.len < 3 || text.data[0] != '%' || !isxdigit((unsigned char)text.data[1]) ||
        !isxdigit((unsigned char)text.data[2]))
        return 0;
    char digits[] = {text.data[1], text.data[2], '\0'};
    return (char)strtoul(digits, NULL, 16);
}

void percent_add_decoded(struct buf *out, struct span text)
{
    while (text.len) {
        char byte = encoded_byte(text);
        buf_add(out, byte ? &byte : text.data, 1);
        span_take(&text, byte ? 3 : 1);
    }
}

const char *percent_decode(const char *text, struct arena *arena)
{
    AUTO_BUF struct buf out = {.max = strlen(text)};
    percent_add_decoded(&out, span_of(text));
    return arena_copy(arena, buf_span(&out));
}
