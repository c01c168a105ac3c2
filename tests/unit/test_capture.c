#include <stdlib.h>

#include "common/utf8.h"
#include "job/capture.h"
#include "tests/unit/support.h"

TEST(a_cut_stream_keeps_both_ends_and_whole_characters)
{
    AUTO_BUF struct buf text = {.max = MIB};
    buf_add_text(&text, "<");
    add_repeated(&text, "é€😀", 100);
    buf_add_text(&text, ">");
    for (size_t limit = 2; limit < text.len + 5; limit++) {
        __attribute__((cleanup(capture_free))) struct capture capture = capture_create(limit);
        AUTO_BUF struct buf out = {.max = limit};
        for (struct span rest = buf_span(&text); rest.len;)
            capture_add(&capture, take_random_piece(&rest));
        assert_int_equal(capture_render(&capture, limit, &out), limit < text.len);
        assert_false(out.overflowed);
        assert_true(utf8_is_text(buf_span(&out)));
        assert_true(out.data[0] == '<' && out.data[out.len - 1] == '>');
    }
}

static void assert_is_head_note_and_tail(const struct buf *kept, const struct buf *whole)
{
    static const char opening[] = "\n[... ";
    static const char closing[] = " bytes cut ...]\n";
    assert_contains(buf_text(kept), opening);
    const char *note = strstr(buf_text(kept), opening);
    char *rest = NULL;
    size_t head = (size_t)(note - buf_text(kept));
    size_t cut = strtoul(note + strlen(opening), &rest, 10);
    assert_true(starts_with(rest, closing));
    assert_memory_equal(kept->data, whole->data, head);
    assert_in_range(head + cut, head + 1, whole->len - 1);
    assert_string_equal(rest + strlen(closing), buf_text(whole) + head + cut);
}

TEST(the_note_counts_exactly_what_is_missing)
{
    for (int round = 0; round < 3000; round++) {
        size_t limit = 256 + random_below(500);
        size_t max = 256 + random_below(600); /* What the result has room for. */
        __attribute__((cleanup(capture_free))) struct capture capture = capture_create(limit);
        AUTO_BUF struct buf whole = {.max = MIB};
        AUTO_BUF struct buf kept = {.max = MIB};
        add_random_bytes(&whole, BYTES("abcdefgh\n"), random_below(4 * limit));
        for (struct span rest = buf_span(&whole); rest.len;)
            capture_add(&capture, take_random_piece(&rest));

        bool cut = capture_render(&capture, max, &kept);

        assert_int_equal(cut, whole.len > MIN(limit, max));
        assert_in_range(kept.len, 0, MIN(limit, max));
        if (cut)
            assert_is_head_note_and_tail(&kept, &whole);
        else
            assert_string_equal(buf_text(&kept), buf_text(&whole));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_stream_keeps_both_ends_and_whole_characters),
        cmocka_unit_test(the_note_counts_exactly_what_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
