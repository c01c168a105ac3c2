/* The input is a Markdown text. */
#include "commands/markdown_blocks.h"
#include "tests/fuzz/support.h"

static struct span take_line(struct span *text)
{
    const char *end = memchr(text->data, '\n', text->len);
    return take_bytes(text, end ? (size_t)(end + 1 - text->data) : text->len);
}

/* Each line of code is the end of the text's next line, less only indentation. */
static void require_lines_from(struct span text, const struct code_block *block)
{
    struct span code = buf_span(&block->code);
    for (size_t number = 1; code.len; number++) {
        REQUIRE(text.len);
        struct span line = take_line(&text);
        if (number <= block->line)
            continue;
        struct span kept = take_line(&code);
        while (line.len > kept.len && (*line.data == ' ' || *line.data == '\t'))
            take_bytes(&line, 1);
        REQUIRE(same_bytes(line, kept));
    }
}

static void require_orderly_blocks(struct span text)
{
    struct markdown markdown = {.rest = text};
    struct code_block block;
    for (size_t read = 0; markdown_next_block(&markdown, &block); read = markdown.lines_read) {
        REQUIRE(block.line > read && block.line + block.closed <= markdown.lines_read);
        REQUIRE(block.closed || !markdown.rest.len);
        REQUIRE(memchr(block.tag, '\0', sizeof block.tag) && !strpbrk(block.tag, " \t\r\n"));
        REQUIRE(!block.code.overflowed);
        require_lines_from(text, &block);
        buf_free(&block.code);
    }
}

/* No text can break out of a fence that is longer than any of its own. */
static void require_safe_in_a_fence(struct span code)
{
    AUTO_BUF struct buf fence = {.max = MIB};
    buf_add_text(&fence, "```");
    while (contains(code, buf_text(&fence)))
        buf_add_text(&fence, "`");
    AUTO_BUF struct buf text = {.max = MIB};
    buf_printf(&text, "%spython\n", buf_text(&fence));
    buf_add_span(&text, code);
    buf_printf(&text, "\n%s\n", buf_text(&fence));

    struct markdown markdown = {.rest = buf_span(&text)};
    struct code_block block;
    REQUIRE(markdown_next_block(&markdown, &block));
    REQUIRE(block.closed && strcmp(block.tag, "python") == 0 && !markdown.rest.len);
    REQUIRE(block.code.len == code.len + 1 && begins_with(buf_span(&block.code), code));
    buf_free(&block.code);
}

void fuzz(struct span input)
{
    require_orderly_blocks(input);
    require_safe_in_a_fence(input);
}
