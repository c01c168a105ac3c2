#include "commands/markdown_blocks.h"

#include "support.h"

/* Each block as LINE:TAG:CODE| with ! in place of | if it is not closed. */
static void assert_blocks(const char *text, const char *expected)
{
    struct buf found = {.max = KIB};
    struct markdown markdown = {.rest = span_of(text)};
    for (struct code_block block; markdown_next_block(&markdown, &block);) {
        buf_printf(&found, "%zu:%s:%s%c", block.line, block.tag, buf_text(&block.code),
                   block.closed ? '|' : '!');
        buf_free(&block.code);
    }
    assert_string_equal(buf_text(&found), expected);
    buf_free(&found);
}

TEST(a_tag_is_the_first_word)
{
    assert_blocks("a\n```py\nx\n```\n~~~ c++ title=\"a\"\n~~~", "2:py:x\n|5:c++:|");
    assert_blocks("```{.js}\n```\n```go:a.go\n```\n```\n\n```\n", "1:js:|3:go:|5::\n|");
    assert_blocks("\xEF\xBB\xBF```sh\r\nx\r\n``` \r\n", "1:sh:x\r\n|");
}

TEST(only_a_like_fence_closes)
{
    assert_blocks("````md\n```py\nx\n```\n`````\n", "1:md:```py\nx\n```\n|");
    assert_blocks("```a\n~~~\n```b\n    ```\n```", "1:a:~~~\n```b\n    ```\n|");
    assert_blocks("```sh\nrm", "1:sh:rm!");
}

TEST(a_list_s_indentation_is_removed)
{
    assert_blocks("1. a\n    ```py\n    if x:\n      y\n\n    ```\n", "2:py:if x:\n  y\n\n|");
    assert_blocks("- ```sh\n  x\n  ```\n10. ```sh\n    y\n    ```", "1:sh:x\n|4:sh:y\n|");
}

TEST(inline_code_and_quotes_are_no_blocks)
{
    assert_blocks("```a``` b\n``sh\nsay ```sh\n> ```sh\n> x\n> ```\n", "");
    assert_blocks(NULL, "");
}

TEST(any_code_survives_a_longer_fence)
{
    for (int round = 0; round < 2000; round++) {
        struct buf code = {.max = KIB};
        struct buf text = {.max = KIB};
        add_random_bytes(&code, BYTES("``~ \n\ta-1.\0"), random_below(30));
        buf_add_text(&code, "\n");
        add_repeated(&text, "`", 31);
        buf_add_text(&text, "x\n");
        buf_add_span(&text, buf_span(&code));
        add_repeated(&text, "`", 31);
        struct markdown markdown = {.rest = buf_span(&text)};
        struct code_block block;

        assert_true(markdown_next_block(&markdown, &block));

        assert_true(block.closed && spans_equal(buf_span(&block.code), buf_span(&code)));
        buf_free(&block.code);
        buf_free(&code);
        buf_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tag_is_the_first_word),
        cmocka_unit_test(only_a_like_fence_closes),
        cmocka_unit_test(a_list_s_indentation_is_removed),
        cmocka_unit_test(inline_code_and_quotes_are_no_blocks),
        cmocka_unit_test(any_code_survives_a_longer_fence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
