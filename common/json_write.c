#include "common/json_write.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/crypto.h"
#include "common/json.h"
#include "common/utf8.h"

static void begin_value(struct buf *out, const char *name)
{
    if (out->len && !strchr("{[\n", out->data[out->len - 1]))
        buf_add_text(out, ",");
    if (name) {
        buf_add_text(out, "\"");
        buf_add_text(out, name);
        buf_add_text(out, "\":");
    }
}

void json_open_object(struct buf *out, const char *name)
{
    begin_value(out, name);
    buf_add_text(out, "{");
}

void json_close_object(struct buf *out)
{
    buf_add_text(out, "}");
}

void json_open_array(struct buf *out, const char *name)
{
    begin_value(out, name);
    buf_add_text(out, "[");
}

void json_close_array(struct buf *out)
{
    buf_add_text(out, "]");
}

static bool needs_escape(unsigned char byte)
{
    return (byte > 0 && byte < 0x20) || byte == '"' || byte == '\\';
}

static void add_escape(struct buf *out, char byte)
{
    static const char meanings[] = "\"\\\n\r\t";
    static const char letters[] = "\"\\nrt";
    const char *known = strchr(meanings, byte);
    if (known)
        buf_add(out, (char[]){'\\', letters[known - meanings]}, 2);
    else
        buf_printf(out, "\\u%04x", (unsigned)byte);
}

void json_put_span(struct buf *out, const char *name, struct span text)
{
    if (!text.data) {
        json_put_raw(out, name, text);
        return;
    }
    begin_value(out, name);
    buf_add_text(out, "\"");
    for (size_t at = 0; at < text.len && !out->overflowed; at++) {
        size_t start = at;
        while (at < text.len && !needs_escape((unsigned char)text.data[at]))
            at++;
        utf8_add_repaired(out, (struct span){text.data + start, at - start});
        if (at < text.len)
            add_escape(out, text.data[at]);
    }
    buf_add_text(out, "\"");
}

void json_put_text(struct buf *out, const char *name, const char *text)
{
    json_put_span(out, name, span_of(text));
}

void json_put_texts(struct buf *out, const char *name, struct strings texts)
{
    json_open_array(out, name);
    for (size_t i = 0; i < texts.count; i++)
        json_put_text(out, NULL, texts.items[i]);
    json_close_array(out);
}

void json_put_base64(struct buf *out, const char *name, struct span bytes)
{
    begin_value(out, name);
    buf_add_text(out, "\"");
    base64_add(out, bytes);
    buf_add_text(out, "\"");
}

void json_put_int(struct buf *out, const char *name, int64_t value)
{
    begin_value(out, name);
    buf_printf(out, "%" PRId64, value);
}

void json_put_double(struct buf *out, const char *name, double value)
{
    begin_value(out, name);
    if (isnan(value))
        buf_add_text(out, "null");
    else
        buf_printf(out, "%.15g", value);
}

void json_put_bool(struct buf *out, const char *name, bool value)
{
    json_put_raw(out, name, span_of(value ? "true" : "false"));
}

void json_put_raw(struct buf *out, const char *name, struct span value)
{
    begin_value(out, name);
    json_add_compact(out, value.len ? value : span_of("null"));
}

void json_put_member(struct buf *out, struct span quoted_key, struct span value)
{
    begin_value(out, NULL);
    buf_add_span(out, quoted_key);
    buf_add_text(out, ":");
    json_add_compact(out, value);
}
