#include "replay/diff.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static struct buf diff_of(const char *before, const char *after)
{
    struct buf out = {.max = DIFF_MAX_BYTES};
    diff_add(&out, span_of(before), span_of(after));
    assert_false(out.overflowed);
    return out;
}

static void assert_diff(const char *before, const char *after, const char *expected)
{
    AUTO_BUF struct buf out = diff_of(before, after);
    assert_string_equal(buf_text(&out), expected);
}

static struct buf numbers(int first, int last, const char *then)
{
    struct buf text = {.max = MIB};
    for (int i = first; i <= last; i++)
        buf_printf(&text, "%d\n", i);
    buf_add_text(&text, then);
    return text;
}

static void changes_come_with_two_lines_around_them(void **state)
{
    (void)state;
    assert_diff("a\n", "a\n", "");
    assert_diff("", "a\n", "+a\n");
    assert_diff("a\nb\nc\n", "a\nc\n", " a\n-b\n c\n");
    assert_diff("1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n", "1\n2\n3\nx\n5\n6\n7\n8\n9\ny\n",
                "@ line 2\n 2\n 3\n-4\n+x\n 5\n 6\n@ line 8\n 8\n 9\n-10\n+y\n");
}

static void invisible_changes_are_made_visible(void **state)
{
    (void)state;
    assert_diff("a\n", "a", "-a\n+a\n\\ no newline at the end\n");
    assert_diff("a\n", "a\r\n", "-a\n+a\\x0d\n");
}

static void a_change_far_into_a_text_or_a_line_is_shown(void **state)
{
    (void)state;
    AUTO_BUF struct buf before = numbers(1, 9000, "old\n");
    AUTO_BUF struct buf after = numbers(1, 9000, "new\n");
    assert_diff(before.data, after.data, "@ line 8999\n 8999\n 9000\n-old\n+new\n");

    for (size_t i = 0; i < before.len; i++)
        if (before.data[i] == '\n')
            before.data[i] = after.data[i] = ',';
    assert_diff(before.data, after.data,
                "-...8993,8994,8995,8996,8997,8998,8999,9000,old,\n"
                "+...8993,8994,8995,8996,8997,8998,8999,9000,new,\n");
}

static void a_long_text_shifted_by_a_line_shows_that_line_alone(void **state)
{
    (void)state;
    AUTO_BUF struct buf before = numbers(1, 9000, "");
    AUTO_BUF struct buf after = numbers(2, 9000, "");
    AUTO_BUF struct buf longer = numbers(2, 9000, "end\n");
    assert_diff(before.data, after.data, "-1\n 2\n 3\n");
    assert_diff(before.data, longer.data, "-1\n 2\n 3\n@ more lines differ\n");
}

static uint32_t next_random(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return *seed >> 16;
}

static struct buf random_text(uint32_t *seed, size_t most)
{
    static const char *const pieces[] = {"a", "\n", "\n", "b\n", "\xC3\xA9", "\x1b", "\xFF"};
    struct buf text = {.max = MIB};
    for (size_t left = next_random(seed) % most; left; left--)
        buf_add_text(&text, pieces[next_random(seed) % ARRAY_LEN(pieces)]);
    return text;
}

static void any_difference_shows_a_change_within_the_bound(void **state)
{
    (void)state;
    uint32_t seed = 1;
    for (int i = 0; i < 400; i++) {
        size_t most = i % 20 ? 6 : 4000;
        AUTO_BUF struct buf before = random_text(&seed, most);
        AUTO_BUF struct buf after = random_text(&seed, most);
        AUTO_BUF struct buf out = diff_of(buf_text(&before), buf_text(&after));
        assert_int_equal(strpbrk(buf_text(&out), "+-") != NULL,
                         strcmp(buf_text(&before), buf_text(&after)) != 0);
        assert_null(strpbrk(buf_text(&out), "\x1b\xFF"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_come_with_two_lines_around_them),
        cmocka_unit_test(invisible_changes_are_made_visible),
        cmocka_unit_test(a_change_far_into_a_text_or_a_line_is_shown),
        cmocka_unit_test(a_long_text_shifted_by_a_line_shows_that_line_alone),
        cmocka_unit_test(any_difference_shows_a_change_within_the_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
