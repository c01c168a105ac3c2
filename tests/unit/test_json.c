#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "tests/unit/support.h"

static bool is_json(struct span text)
{
    struct span value;
    struct error err = {0};
    return json_check(text, &value, &err);
}

TEST(the_checker_is_strict)
{
    static const char *const good[] = {
        "0", "-0.0e+1", "1E999", "\xEF\xBB\xBF {}\r\n", "[[],{\"\":null}]", "\"\\ud83d\\ude00\"",
    };
    static const char *const bad[] = {
        "",         " ",           "01",          "1.",         ".5",       "+1",
        "1e",       "NaN",         "[1,]",        "{\"a\":1,}", "{a:1}",    "{\"a\"}",
        "[1 2]",    "{} x",        "tru",         "\"a",        "\"\\",     "\"\\x\"",
        "\"a\nb\"", "\"\\ud800\"", "\"\\udc00\"", "\"\\u12\"",  "\"\xFF\"", "[}",
    };
    for (size_t i = 0; i < ARRAY_LEN(good); i++)
        if (!is_json(span_of(good[i])))
            fail_msg("refused: %s", good[i]);
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        if (is_json(span_of(bad[i])))
            fail_msg("accepted: %s", bad[i]);
    assert_false(is_json(BYTES("1\0")));
}

TEST(an_error_names_the_line_and_column)
{
    struct span value;
    struct error err = {0};
    assert_false(json_check(span_of("{\n  \"a\" 1}"), &value, &err));
    assert_contains(err.message, "line 2, column 7: expected ':'");
}

TEST(nesting_ends_at_the_stated_depth)
{
    for (size_t depth = JSON_MAX_DEPTH; depth <= JSON_MAX_DEPTH + 1; depth++) {
        AUTO_BUF struct buf text = {.max = MIB};
        add_repeated(&text, "[", depth);
        add_repeated(&text, "]", depth);
        assert_int_equal(is_json(buf_span(&text)), depth == JSON_MAX_DEPTH);
    }
}

TEST(members_are_found_digit_for_digit)
{
    AUTO_ARENA struct arena arena = {0};
    struct span object = span_of("{\"a\": [1, \"],\\\"\", {\"n\": 2}], \"\\u006e\" : 1.10 ,"
                                 "\"s\":\"\\u0000\\ud83d\\ude00\\/\"}");
    assert_int_equal(json_count(json_get(object, "a")), 3);
    assert_true(span_is(json_get(object, "n"), "1.10"));
    assert_true(spans_equal(json_string(json_get(object, "s"), &arena), BYTES("\0😀/")));
    assert_null(json_get(object, "N").data);
    assert_null(json_get(json_get(object, "a"), "n").data);
}

static bool hash_alike(struct span left, struct span right)
{
    char hex[2][SHA256_HEX_SIZE];
    for (int i = 0; i < 2; i++) {
        struct sha256 *hash = sha256_begin();
        json_add_to_hash(hash, i ? left : right);
        sha256_end_hex(hash, hex[i]);
    }
    return strcmp(hex[0], hex[1]) == 0;
}

TEST(the_hash_ignores_form_and_not_meaning)
{
    assert_true(hash_alike(span_of("{\"a\":[1,{\"x\":1,\"y\":2}],\"b\":\"A\"}"),
                           span_of("{ \"b\":\"\\u0041\", \"a\":[1, {\"y\":2,\"x\":1}] }")));
    static const char *const different[][2] = {
        {"[1,2]", "[2,1]"},
        {"1", "\"1\""},
        {"1.0", "1"},
        {"[[1],2]", "[[1,2]]"},
        {"{}", "[]"},
        {"{\"a\":1,\"b\":2}", "{\"a\":2,\"b\":1}"},
        {"{\"a\":{},\"b\":1}", "{\"a\":{\"b\":1}}"},
    };
    for (size_t i = 0; i < ARRAY_LEN(different); i++)
        assert_false(hash_alike(span_of(different[i][0]), span_of(different[i][1])));
}

/* Each text is on the heap at its exact size, so that a sanitizer sees any read past it. */
TEST(whatever_passes_the_check_can_be_walked)
{
    static const char sample[] = "{\"a\": [1.5, true, {}], \"b\\n\": {\"c\": \"\\u00e9\"}}";
    size_t passed = 0;
    for (int round = 0; round < 20000; round++) {
        size_t len = sizeof sample - 1 - random_below(2) * random_below(sizeof sample - 1);
        AUTO_FREE char *text = memcpy(must_alloc(len), sample, len);
        text[random_below(len)] = "{}[]\",:\\ 1u"[random_below(11)];
        struct span value;
        struct error err = {0};
        if (!json_check((struct span){text, len}, &value, &err))
            continue;
        AUTO_BUF struct buf compact = {.max = KIB};
        json_add_compact(&compact, value);
        assert_true(is_json(buf_span(&compact)));
        assert_int_equal(json_count(buf_span(&compact)), json_count(value));
        assert_true(hash_alike(buf_span(&compact), value));
        passed++;
    }
    assert_true(passed > 100);
}

TEST(the_writer_places_commas)
{
    AUTO_BUF struct buf out = {.max = KIB};
    json_open_object(&out, NULL);
    json_open_array(&out, "a");
    json_put_int(&out, NULL, INT64_MIN);
    json_put_text(&out, NULL, "[");
    json_put_text(&out, NULL, NULL);
    json_close_array(&out);
    json_put_raw(&out, "b", span_of("{ \"c d\" :\n1.0 }"));
    json_put_bool(&out, "e", false);
    json_close_object(&out);
    assert_string_equal(
        buf_text(&out),
        "{\"a\":[-9223372036854775808,\"[\",null],\"b\":{\"c d\":1.0},\"e\":false}");
}

TEST(any_bytes_are_written_as_their_repaired_text)
{
    for (int round = 0; round < 3000; round++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf bytes = {.max = KIB};
        AUTO_BUF struct buf repaired = {.max = KIB};
        AUTO_BUF struct buf out = {.max = KIB};
        add_random_bytes(&bytes, BYTES("u\"\\\n\t\x01\0\xC3\xA9\xE2"), random_below(12));
        utf8_add_repaired(&repaired, buf_span(&bytes));
        json_put_span(&out, NULL, buf_span(&bytes));
        assert_true(is_json(buf_span(&out)));
        assert_true(spans_equal(json_string(buf_span(&out), &arena), buf_span(&repaired)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checker_is_strict),
        cmocka_unit_test(an_error_names_the_line_and_column),
        cmocka_unit_test(nesting_ends_at_the_stated_depth),
        cmocka_unit_test(members_are_found_digit_for_digit),
        cmocka_unit_test(the_hash_ignores_form_and_not_meaning),
        cmocka_unit_test(whatever_passes_the_check_can_be_walked),
        cmocka_unit_test(the_writer_places_commas),
        cmocka_unit_test(any_bytes_are_written_as_their_repaired_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
