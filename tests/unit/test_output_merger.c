#include "client/output_merger.h"

#include <stdlib.h>

#include "common/json_write.h"
#include "support.h"

static void show(void *context, int stream __attribute__((unused)), struct span bytes)
{
    buf_add_span(context, bytes);
}

static void restart(void *context)
{
    buf_add_text(context, "<again>");
}

static void finish(struct output_merger *merger, struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view view = result_view_decode(result, &arena);
    output_merger_finish(merger, &view);
}

/* Each piece is a digit, its `seq`, and then its text. */
static void assert_shown(const char *const *pieces, const char *result, const char *expected)
{
    struct buf shown = {.max = KIB};
    struct output_merger merger = {.show = show, .restart = restart, .context = &shown};
    for (; *pieces; pieces++)
        output_merger_add(
            &merger, &(struct output_piece){.seq = **pieces - '0', .text = span_of(*pieces + 1)});
    buf_add_text(&shown, "|");
    finish(&merger, span_of(result));
    assert_string_equal(buf_text(&shown), expected);
    output_merger_free(&merger);
    buf_free(&shown);
}
#define PIECES(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(the_result_gives_what_was_not_streamed)
{
    assert_shown(PIECES("0a", "1b"), "{\"stdout\":\"abc\",\"stderr\":\"d\"}", "ab|cd");
    assert_shown(PIECES("0a", "2c", "3d"), "{\"stdout\":\"abcd\"}", "a|bcd");
    assert_shown(PIECES("0a\xEF\xBF\xBDz", "1z"), "{\"stdout_base64\":\"Yf96eg==\"}", "a|\xFFzz");
    assert_shown(PIECES("0a"), "{\"stdout\":\"\"}", "a|");
}

TEST(a_second_attempt_is_shown_only_where_it_is_new)
{
    assert_shown(PIECES("0ab", "0a", "1bc"), "{\"stdout\":\"abcd\"}", "abc|d");
    assert_shown(PIECES("0ab", "0a", "1x"), "{\"stdout\":\"axy\"}", "ab<again>ax|y");
    assert_shown(PIECES("0ab"), "{\"stdout\":\"xy\"}", "ab|<again>xy");
}

TEST(every_byte_of_a_cut_stream_is_shown_or_counted)
{
    for (int round = 0; round < 500; round++) {
        size_t limit = 256 + random_below(100);
        struct buf whole = {.max = KIB};
        struct buf kept = {.max = KIB};
        struct buf result = {.max = 4 * KIB};
        struct buf shown = {.max = KIB};
        struct capture capture = capture_create(limit);
        add_random_bytes(&whole, BYTES("abcdefg\n"), limit + 1 + random_below(300));
        capture_add(&capture, buf_span(&whole));
        assert_true(capture_render(&capture, limit, &kept));
        buf_add_text(&result, "{\"truncated\":[\"stdout\"]");
        json_put_span(&result, "stdout", buf_span(&kept));
        json_close_object(&result);
        struct output_merger merger = {.show = show, .restart = restart, .context = &shown};

        output_merger_add(&merger,
                          &(struct output_piece){.text = {whole.data, random_below(limit + 1)}});
        finish(&merger, buf_span(&result));

        const char *note = strstr(buf_text(&shown), "\n[... ");
        size_t head = note ? (size_t)(note - shown.data) : shown.len;
        assert_int_equal(merger.streams[0].cut, note != NULL);
        assert_memory_equal(shown.data, whole.data, head);
        assert_string_equal(note ? strchr(note, ']') + 2 : "",
                            whole.data + head + (note ? strtoul(note + 6, NULL, 10) : 0));
        output_merger_free(&merger);
        capture_free(&capture);
        buf_free(&whole);
        buf_free(&kept);
        buf_free(&result);
        buf_free(&shown);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_result_gives_what_was_not_streamed),
        cmocka_unit_test(a_second_attempt_is_shown_only_where_it_is_new),
        cmocka_unit_test(every_byte_of_a_cut_stream_is_shown_or_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
