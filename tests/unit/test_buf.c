#include <errno.h>

#include "tests/unit/support.h"

TEST(an_addition_past_the_cap_keeps_the_earlier_bytes)
{
    AUTO_BUF struct buf buf = {.max = 4};
    assert_true(buf_add_text(&buf, "abc"));
    assert_false(buf_add_text(&buf, "de"));
    assert_false(buf_printf(&buf, "%d", 10));
    assert_null(buf_reserve(&buf, SIZE_MAX));
    assert_string_equal(buf_text(&buf), "abc");
}

TEST(an_overflow_is_remembered_until_a_truncation)
{
    AUTO_BUF struct buf buf = {.max = 2};
    buf_add_text(&buf, "abc");
    assert_true(buf_printf(&buf, "%d", 42));
    assert_true(buf.overflowed);
    buf_truncate(&buf, 1);
    assert_false(buf.overflowed);
    assert_string_equal(buf_text(&buf), "4");
}

TEST(a_freed_buffer_is_empty_and_keeps_its_cap)
{
    struct buf buf = {.max = 3};
    buf_add_text(&buf, "abc");
    buf_free(&buf);
    buf_drop_front(&buf, 5);
    assert_string_equal(buf_text(&buf), "");
    assert_int_equal(buf.max, 3);
}

TEST(reading_stops_at_the_cap)
{
    AUTO_BUF struct buf buf = {.max = 100 * KIB};
    assert_false(buf_read_file(&buf, "/dev/zero"));
    assert_int_equal(errno, EFBIG);
}

TEST(a_rolling_buffer_holds_the_end_of_what_was_added)
{
    for (size_t max = 0; max < 300; max++) {
        AUTO_BUF struct buf all = {.max = KIB};
        AUTO_BUF struct buf end = {.max = max};
        add_random_bytes(&all, BYTES("abc\0"), random_below(all.max));
        for (struct span rest = buf_span(&all); rest.len;)
            buf_add_rolling(&end, take_random_piece(&rest));
        assert_in_range(end.len, MIN(all.len, max / 2), max);
        assert_memory_equal(buf_text(&end), buf_text(&all) + all.len - end.len, end.len + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_addition_past_the_cap_keeps_the_earlier_bytes),
        cmocka_unit_test(an_overflow_is_remembered_until_a_truncation),
        cmocka_unit_test(a_freed_buffer_is_empty_and_keeps_its_cap),
        cmocka_unit_test(reading_stops_at_the_cap),
        cmocka_unit_test(a_rolling_buffer_holds_the_end_of_what_was_added),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
