#include "commands/markdown_blocks.h"

#include <string.h>

enum { SHORTEST_FENCE = 3, CLOSING_SLACK = 3 };

#define BLANKS " \t\r\n"

struct fence {
    char mark;
    size_t indent, length;
    struct span info;
};

static bool is_among(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

/* Drops the bytes of `set` from the front, `most` at most, and returns how many. */
static size_t skip(struct span *text, const char *set, size_t most)
{
    size_t count = 0;
    while (count < MIN(text->len, most) && is_among(text->data[count], set))
        count++;
    *text = (struct span){text->data + count, text->len - count};
    return count;
}

static bool next_line(struct markdown *markdown, struct span *line)
{
    if (markdown->lines_read == 0)
        markdown->rest = span_without_bom(markdown->rest);
    struct span rest = markdown->rest;
    if (!rest.len)
        return false;
    const char *end = memchr(rest.data, '\n', rest.len);
    *line = (struct span){rest.data, end ? (size_t)(end + 1 - rest.data) : rest.len};
    markdown->rest = (struct span){rest.data + line->len, rest.len - line->len};
    markdown->lines_read++;
    return true;
}

static void skip_list_marker(struct span *line)
{
    struct span rest = *line;
    bool numbered = skip(&rest, "0123456789", 9);
    if (skip(&rest, numbered ? ".)" : "-*+", 1) && skip(&rest, " \t", SIZE_MAX))
        *line = rest;
}

static bool read_fence(struct span line, bool may_start_item, struct fence *fence)
{
    const char *start = line.data;
    skip(&line, " \t", SIZE_MAX);
    if (may_start_item)
        skip_list_marker(&line);
    if (!line.len || !is_among(line.data[0], "`~"))
        return false;
    *fence = (struct fence){.mark = line.data[0], .indent = (size_t)(line.data - start)};
    fence->length = skip(&line, fence->mark == '`' ? "`" : "~", SIZE_MAX);
    skip(&line, BLANKS, SIZE_MAX);
    fence->info = line;
    /* With more backticks on the line, it is code within a sentence. */
    return fence->length >= SHORTEST_FENCE &&
           (fence->mark == '~' || !memchr(line.data, '`', line.len));
}

static bool closes(const struct fence *opening, struct span line)
{
    struct fence fence;
    return read_fence(line, false, &fence) && fence.mark == opening->mark &&
           fence.length >= opening->length && !fence.info.len &&
           fence.indent <= opening->indent + CLOSING_SLACK;
}

/* Takes "python" from `python title="a"`, `python:a.py`, `{python}` and `{.python}` alike. */
static void read_tag(struct span info, struct code_block *block)
{
    skip(&info, "{.", 2);
    for (size_t i = 0; i < MIN(info.len, sizeof block->tag - 1); i++) {
        if (is_among(info.data[i], BLANKS ",:{}"))
            break;
        block->tag[i] = info.data[i];
    }
}

bool markdown_next_block(struct markdown *markdown, struct code_block *block)
{
    struct span line;
    struct fence fence;
    do {
        if (!next_line(markdown, &line))
            return false;
    } while (!read_fence(line, true, &fence));

    *block = (struct code_block){.line = markdown->lines_read, .code.max = markdown->rest.len};
    read_tag(fence.info, block);
    while (next_line(markdown, &line)) {
        block->closed = closes(&fence, line);
        if (block->closed)
            break;
        skip(&line, " \t", fence.indent);
        buf_add_span(&block->code, line);
    }
    return true;
}
