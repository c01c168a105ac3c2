#include "mcp/text_edit.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAMED_LINES = 10 };

static bool is_bare_line_feed(struct span text, size_t at)
{
    return text.data[at] == '\n' && (at == 0 || text.data[at - 1] != '\r');
}

static bool all_lines_end_in_crlf(struct span content)
{
    for (size_t i = 0; i < content.len; i++)
        if (is_bare_line_feed(content, i))
            return false;
    return memchr(content.data, '\n', content.len);
}

static struct span with_crlf(struct span text, struct buf *copy)
{
    copy->max = 2 * text.len;
    for (size_t i = 0; i < text.len; i++) {
        if (is_bare_line_feed(text, i))
            buf_add_text(copy, "\r");
        buf_add(copy, text.data + i, 1);
    }
    return buf_span(copy);
}

/* The first match at or after that offset, or SIZE_MAX. */
static size_t find(struct span content, size_t from, struct span wanted)
{
    const char *found = memmem(content.data + from, content.len - from, wanted.data, wanted.len);
    return found ? (size_t)(found - content.data) : SIZE_MAX;
}

static size_t line_at(struct span content, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += content.data[i] == '\n';
    return line;
}

static struct span first_line_trimmed(struct span text)
{
    while (text.len && isspace((unsigned char)*text.data))
        span_take(&text, 1);
    const char *end = memchr(text.data, '\n', text.len);
    if (end)
        text.len = (size_t)(end - text.data);
    while (text.len && isspace((unsigned char)text.data[text.len - 1]))
        text.len--;
    return text;
}

static bool refuse_no_match(struct span content, struct span wanted, struct error *err)
{
    struct span line = first_line_trimmed(wanted);
    size_t near = line.len ? find(content, 0, line) : SIZE_MAX;
    error_format(err, ERR_NOT_FOUND,
                 "old_text is not in the file. Read the file, and copy the text exactly, with its "
                 "white space.");
    if (near != SIZE_MAX)
        error_suffix(err, " Its first line is at line %zu.", line_at(content, near));
    if (memchr(content.data, '\r', content.len) && !all_lines_end_in_crlf(content))
        error_suffix(err, " Some of the file's lines end in \\r\\n or \\r.");
    return false;
}

/* Matches that overlap count, since either may be the one that is meant. */
static bool refuse_several(struct span content, struct span wanted, struct error *err)
{
    error_format(err, ERR_CONFLICT, "old_text is in the file several times, at lines");
    size_t at = find(content, 0, wanted);
    for (size_t count = 0; at != SIZE_MAX && count < MAX_NAMED_LINES; count++) {
        error_suffix(err, "%s %zu", count ? "," : "", line_at(content, at));
        at = find(content, at + 1, wanted);
    }
    return error_append(err, "%s. Add the text around it until it is unique, or set replace_all.",
                        at == SIZE_MAX ? "" : " and more");
}

bool text_edit_apply(struct text_edit edit, struct span content, struct buf *out, size_t *count,
                     struct error *err)
{
    AUTO_BUF struct buf old_copy = {0};
    AUTO_BUF struct buf new_copy = {0};
    if (!edit.old_text.len)
        return error_set(err, ERR_INVALID, "old_text is empty. To make a file, use write_file.");
    if (all_lines_end_in_crlf(content)) {
        edit.old_text = with_crlf(edit.old_text, &old_copy);
        edit.new_text = with_crlf(edit.new_text, &new_copy);
    }
    size_t at = find(content, 0, edit.old_text);
    if (at == SIZE_MAX)
        return refuse_no_match(content, edit.old_text, err);
    if (!edit.replaces_all && find(content, at + 1, edit.old_text) != SIZE_MAX)
        return refuse_several(content, edit.old_text, err);

    size_t copied = 0;
    for (*count = 0; at != SIZE_MAX && !out->overflowed; ++*count) {
        buf_add(out, content.data + copied, at - copied);
        buf_add_span(out, edit.new_text);
        copied = at + edit.old_text.len;
        at = find(content, copied, edit.old_text);
    }
    buf_add(out, content.data + copied, content.len - copied);
    if (out->overflowed)
        return error_set(err, ERR_TOO_LARGE,
                         "the file would have over %zu bytes. Change it with run_code.", out->max);
    return true;
}
