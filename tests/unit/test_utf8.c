#include <iconv.h>

#include "common/utf8.h"
#include "tests/unit/support.h"

#define BAD UTF8_REPLACEMENT

TEST(each_invalid_run_becomes_one_replacement)
{
    const struct {
        struct span bytes;
        const char *repaired;
    } rows[] = {
        {BYTES("é€😀"), "é€😀"},
        {BYTES("x\0y"), "x" BAD "y"},
        {BYTES("\xC0\x80"), BAD BAD},
        {BYTES("\xED\xA0\x80"), BAD BAD BAD},
        {BYTES("\xF4\x90\x80\x80"), BAD BAD BAD BAD},
        {BYTES("\xF0\x9F\x98x"), BAD "x"},
        {BYTES("\xE2\x82"), BAD},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        AUTO_BUF struct buf out = {.max = KIB};
        utf8_add_repaired(&out, rows[i].bytes);
        assert_string_equal(buf_text(&out), rows[i].repaired);
    }
}

TEST(repair_gives_text_and_changes_only_what_is_not_text)
{
    for (int round = 0; round < 5000; round++) {
        AUTO_BUF struct buf bytes = {.max = KIB};
        AUTO_BUF struct buf out = {.max = KIB};
        add_random_bytes(&bytes, BYTES("x\0\x80\x9F\xBF\xC2\xE0\xED\xF0\xF4\xFF"), random_below(8));
        utf8_add_repaired(&out, buf_span(&bytes));
        assert_true(utf8_is_text(buf_span(&out)));
        assert_int_equal(spans_equal(buf_span(&out), buf_span(&bytes)),
                         utf8_is_text(buf_span(&bytes)));
    }
}

static bool libc_reads_as_text(iconv_t decoder, const struct buf *bytes)
{
    char wide[64];
    char *in = bytes->data;
    char *out = wide;
    size_t in_left = bytes->len;
    size_t out_left = sizeof wide;
    return strlen(buf_text(bytes)) == bytes->len &&
           iconv(decoder, &in, &in_left, &out, &out_left) != (size_t)-1;
}

TEST(text_is_what_libc_takes_for_text)
{
    /* The bytes on either side of each boundary in the encoding's table. */
    struct span edges = BYTES("\0\x7F\x80\x8F\x90\x9F\xA0\xBF\xC1\xC2\xDF\xE0\xED\xEF\xF0\xF4\xF5");
    iconv_t decoder = iconv_open("UTF-32LE", "UTF-8");
    for (int round = 0; round < 100000; round++) {
        AUTO_BUF struct buf bytes = {.max = 8};
        add_random_bytes(&bytes, edges, 1 + random_below(4));
        assert_int_equal(utf8_is_text(buf_span(&bytes)), libc_reads_as_text(decoder, &bytes));
    }
    iconv_close(decoder);
}

TEST(repair_keeps_every_character_between_the_faults)
{
    static const char *const characters[] = {"a", "é", "€", "😀"};
    static const char *const faults[] = {"\xFF", "\xC3", "\xE2\x82", "\xF0\x9F", "\xF0\x9F\x98"};
    for (int round = 0; round < 2000; round++) {
        AUTO_BUF struct buf bytes = {.max = KIB};
        AUTO_BUF struct buf expected = {.max = KIB};
        AUTO_BUF struct buf out = {.max = KIB};
        for (size_t left = random_below(12); left > 0; left--) {
            const char *character = characters[random_below(ARRAY_LEN(characters))];
            bool faulty = random_below(2);
            buf_add_text(&bytes, faulty ? faults[random_below(ARRAY_LEN(faults))] : character);
            buf_add_text(&expected, faulty ? BAD : character);
        }
        utf8_add_repaired(&out, buf_span(&bytes));
        assert_string_equal(buf_text(&out), buf_text(&expected));
    }
}

TEST(every_code_point_but_the_surrogates_encodes_as_text)
{
    for (uint32_t point = 1; point <= 0x10FFFF; point++) {
        char bytes[4];
        size_t len = utf8_encode(point, bytes);
        assert_int_equal(utf8_is_text((struct span){bytes, len}), point < 0xD800 || point > 0xDFFF);
    }
}

TEST(a_cut_never_splits_a_character)
{
    struct span text = span_of("aé€😀😀€éa");
    for (size_t max = 0; max <= text.len; max++) {
        struct span ends[] = {utf8_head(text, max), utf8_tail(text, max)};
        for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
            assert_true(utf8_is_text(ends[i]));
            assert_in_range(ends[i].len, max - MIN(max, 3), max);
        }
    }
}

TEST(escaped_text_has_no_control_characters)
{
    AUTO_BUF struct buf out = {.max = KIB};
    utf8_add_escaped(&out, BYTES("é\n\x1B[2J\xC2\x9B\x7F\xFF"));
    assert_string_equal(buf_text(&out), "é\\n\\x1b[2J\\x9b\\x7f" BAD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_invalid_run_becomes_one_replacement),
        cmocka_unit_test(repair_gives_text_and_changes_only_what_is_not_text),
        cmocka_unit_test(text_is_what_libc_takes_for_text),
        cmocka_unit_test(repair_keeps_every_character_between_the_faults),
        cmocka_unit_test(every_code_point_but_the_surrogates_encodes_as_text),
        cmocka_unit_test(a_cut_never_splits_a_character),
        cmocka_unit_test(escaped_text_has_no_control_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
