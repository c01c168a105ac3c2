#include "mcp/text_edit.h"

#include "support.h"

static struct text_edit edit_of(const char *old_text, const char *new_text)
{
    return (struct text_edit){.old_text = span_of(old_text), .new_text = span_of(new_text)};
}

static size_t assert_edited(struct text_edit edit, struct span content, struct span wanted)
{
    AUTO_BUF struct buf out = {.max = KIB};
    struct error err = {0};
    size_t count = 0;
    assert_true(text_edit_apply(edit, content, &out, &count, &err));
    assert_int_equal(out.len, wanted.len);
    assert_memory_equal(buf_text(&out), wanted.data, wanted.len);
    return count;
}

static void assert_refused(struct text_edit edit, const char *content, const char *said)
{
    AUTO_BUF struct buf out = {.max = 16};
    struct error err = {0};
    size_t count = 0;
    assert_false(text_edit_apply(edit, span_of(content), &out, &count, &err));
    assert_contains(err.message, said);
}

TEST(bytes_that_are_not_text_stay)
{
    assert_edited(edit_of("x", "yz"), BYTES("\xe9\0x\xff"), BYTES("\xe9\0yz\xff"));
    assert_edited(edit_of("all", ""), BYTES("all"), BYTES(""));
}

TEST(a_file_with_crlf_keeps_it)
{
    assert_edited(edit_of("a\nb", "c\nd"), BYTES("a\r\nb\r\n"), BYTES("c\r\nd\r\n"));
    assert_edited(edit_of("a\r\nb", "c\r\nd"), BYTES("a\r\nb\r\n"), BYTES("c\r\nd\r\n"));
    assert_edited(edit_of("b", "b\nc"), BYTES("a\r\nb\r\n"), BYTES("a\r\nb\r\nc\r\n"));
    assert_edited(edit_of("\nb", ""), BYTES("a\r\nb\r\n"), BYTES("a\r\n"));
}

TEST(mixed_line_ends_match_only_exactly)
{
    assert_edited(edit_of("b\nc", "d\ne"), BYTES("a\r\nb\nc"), BYTES("a\r\nd\ne"));
    assert_refused(edit_of("a\nb", ""), "a\r\nb\nc", "lines end in \\r\\n");
}

TEST(no_match_points_to_the_first_line)
{
    assert_refused(edit_of("  b\n  c", ""), "a\n\tb\n\tc", "first line is at line 2.");
    assert_refused(edit_of("a", ""), "", "is not in the file");
    assert_refused(edit_of("", "a"), "b", "write_file");
}

TEST(several_matches_are_named_even_if_they_overlap)
{
    assert_refused(edit_of("x", ""), "x\ny\nx", "at lines 1, 3.");
    assert_refused(edit_of("aa", ""), "aaa", "at lines 1, 1.");
    assert_refused(edit_of("a", ""), "aaaaaaaaaaa", "1 and more.");
}

TEST(all_are_replaced_on_request_within_the_bound)
{
    struct text_edit edit = edit_of("a", "aaa");
    edit.replaces_all = true;
    assert_int_equal(assert_edited(edit, BYTES("a-a"), BYTES("aaa-aaa")), 2);
    assert_refused(edit, "aaaaaa", "over 16 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_that_are_not_text_stay),
        cmocka_unit_test(a_file_with_crlf_keeps_it),
        cmocka_unit_test(mixed_line_ends_match_only_exactly),
        cmocka_unit_test(no_match_points_to_the_first_line),
        cmocka_unit_test(several_matches_are_named_even_if_they_overlap),
        cmocka_unit_test(all_are_replaced_on_request_within_the_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
