#include "common/text_table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void assert_fits(const char *text, size_t max_width, const char *shown, size_t width)
{
    AUTO_BUF struct buf out = {.max = MIB};
    assert_int_equal(text_table_fit(&out, span_of(text), max_width), width);
    assert_string_equal(buf_text(&out), shown);
}

static void text_is_cut_only_when_too_wide(void **state)
{
    (void)state;
    assert_fits("", 1, "", 0);
    assert_fits("abcd", 4, "abcd", 4);
    assert_fits("abcde", 4, "abc…", 4);
    assert_fits("ab", 1, "…", 1);
}

static void control_characters_are_escaped_and_never_split(void **state)
{
    (void)state;
    assert_fits("\x1b[2J\n", 20, "\\x1b[2J\\n", 9);
    assert_fits("ab\x1b", 5, "ab…", 3);
    assert_fits("a\xff", 5, "a\xEF\xBF\xBD", 2);
}

static void width_is_counted_in_terminal_columns(void **state)
{
    (void)state;
    assert_fits("日本語", 6, "日本語", 6);
    assert_fits("日本語", 4, "日…", 3);
    assert_fits("e\xCC\x81", 1, "e\xCC\x81", 1);
}

static void endless_combining_marks_are_cut(void **state)
{
    (void)state;
    AUTO_BUF struct buf marks = {.max = MIB};
    while (buf_add_text(&marks, "\xCC\x81"))
        continue;
    AUTO_BUF struct buf out = {.max = MIB};

    assert_int_equal(text_table_fit(&out, buf_span(&marks), 10), 1);
    assert_in_range(out.len, 1, 2 * KIB);
}

static const struct text_table_column columns[] = {
    {.title = "NAME", .max_width = 6}, {.title = "N", .right = true}, {.title = "NOTE"}};

static void columns_line_up(void **state)
{
    (void)state;
    AUTO_FREE char *text = NULL;
    size_t len = 0;
    FILE *out = open_memstream(&text, &len);
    struct text_table *table = text_table_begin(out, columns, ARRAY_LEN(columns));
    text_table_add_text(table, "much too long");
    text_table_add_format(table, "%d", 100);
    text_table_add_text(table, NULL);
    text_table_add_text(table, "日本");
    text_table_add_format(table, "%d", 7);
    text_table_add_text(table, "");
    text_table_end(table);
    fclose(out);

    assert_string_equal(text, "NAME      N  NOTE\n"
                              "much …  100  -\n"
                              "日本      7\n");
}

static void a_long_table_is_printed_as_it_grows(void **state)
{
    (void)state;
    AUTO_FREE char *text = NULL;
    size_t len = 0;
    FILE *out = open_memstream(&text, &len);
    struct text_table *table = text_table_begin(out, columns, 1);
    for (int i = 0; i < TEXT_TABLE_HELD_ROWS + 5; i++)
        text_table_add_text(table, "x");
    fflush(out);
    size_t early_len = len;
    text_table_end(table);
    fclose(out);

    assert_true(early_len > 0);
    assert_int_equal(len, strlen("NAME\n") + (TEXT_TABLE_HELD_ROWS + 5) * strlen("x\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_cut_only_when_too_wide),
        cmocka_unit_test(control_characters_are_escaped_and_never_split),
        cmocka_unit_test(width_is_counted_in_terminal_columns),
        cmocka_unit_test(endless_combining_marks_are_cut),
        cmocka_unit_test(columns_line_up),
        cmocka_unit_test(a_long_table_is_printed_as_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
