#include "job/expected_output.h"
#include "tests/unit/support.h"

static bool matches(struct span expected, struct span output)
{
    __attribute__((cleanup(expected_output_free))) struct expected_output comparison =
        expected_output_create(expected);
    while (output.len)
        expected_output_add(&comparison, take_random_piece(&output));
    return expected_output_matched(&comparison);
}

TEST(only_white_space_at_ends_is_ignored)
{
    assert_true(matches(span_of("a\nb"), span_of("a \t\r\nb\n\n \n")));
    assert_true(matches(span_of(""), span_of("\n")));
    assert_false(matches(span_of("a"), span_of(" a")));
    assert_false(matches(span_of("a"), span_of("\na")));
    assert_false(matches(span_of("a b"), span_of("a\tb")));
    assert_false(matches(span_of("a\nb"), span_of("a\n")));
    assert_false(matches(span_of("a"), BYTES("a\0")));
}

/* The rule at its plainest: reads backwards, and so gives the text reversed. */
static void add_normal_form(struct buf *out, struct span text)
{
    bool at_line_end = true;
    while (text.len--) {
        char byte = text.data[text.len];
        if (byte == '\n' ? out->len == 0 : at_line_end && byte != 'a')
            continue;
        at_line_end = byte == '\n';
        buf_add(out, &byte, 1);
    }
}

TEST(matching_in_pieces_agrees_with_comparing_normal_forms)
{
    for (int round = 0; round < 50000; round++) {
        AUTO_BUF struct buf expected = {.max = 8};
        AUTO_BUF struct buf output = {.max = 8};
        AUTO_BUF struct buf left = {.max = 8};
        AUTO_BUF struct buf right = {.max = 8};
        add_random_bytes(&expected, BYTES("a \r\n"), random_below(7));
        add_random_bytes(&output, BYTES("a \r\n"), random_below(7));
        add_normal_form(&left, buf_span(&expected));
        add_normal_form(&right, buf_span(&output));
        assert_int_equal(matches(buf_span(&expected), buf_span(&output)),
                         spans_equal(buf_span(&left), buf_span(&right)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_white_space_at_ends_is_ignored),
        cmocka_unit_test(matching_in_pieces_agrees_with_comparing_normal_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
