#include "common/line_reader.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)

void line_reader_fill(struct line_reader *lines)
{
    lines->pending.max = lines->max_line + READ_BYTES;
    if (lines->pending.len - lines->taken > lines->max_line) {
        lines->too_long = true;
        lines->taken = lines->pending.len;
    }
    if (lines->taken)
        buf_drop_front(&lines->pending, lines->taken);
    lines->taken = 0;
    lines->searched = lines->pending.len;

    char *space = buf_reserve(&lines->pending, READ_BYTES);
    ssize_t count = read(lines->fd, space, READ_BYTES);
    if (count > 0)
        buf_commit(&lines->pending, (size_t)count);
    else
        lines->ended = count == 0 || (errno != EINTR && errno != EAGAIN);
}

bool line_reader_next(struct line_reader *lines, struct span *line)
{
    const char *text = buf_text(&lines->pending);
    size_t len = lines->pending.len;
    const char *newline = memchr(text + lines->searched, '\n', len - lines->searched);
    if (!newline && !(lines->ended && (lines->taken < len || lines->too_long)))
        return false;
    size_t end = newline ? (size_t)(newline - text) : len;
    *line = (struct span){text + lines->taken, end - lines->taken};
    if (lines->too_long || line->len > lines->max_line)
        *line = (struct span){0};
    lines->too_long = false;
    lines->taken = lines->searched = MIN(end + 1, len);
    return true;
}

void line_reader_free(struct line_reader *lines)
{
    buf_free(&lines->pending);
}
