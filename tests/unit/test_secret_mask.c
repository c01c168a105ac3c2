#include "guest/frame.h"
#include "job/secret_encodings.h"
#include "job/secret_mask.h"
#include "tests/unit/support.h"

static void mask_in_pieces(struct strings secrets, struct span text, struct buf *out)
{
    struct masker masker = masker_create(secrets, NULL);
    for (bool last = false; !last;) {
        last = text.len == 0;
        struct span piece = last ? span_of("") : take_random_piece(&text);
        AUTO_BUF struct buf masked = {.max = masker_max_output(&masker, piece.len)};
        if (last)
            masker_end(&masker, false, &masked);
        else
            masker_add(&masker, piece, &masked);
        assert_false(masked.overflowed);
        buf_add_span(out, buf_span(&masked));
    }
    masker_free(&masker);
}

/* The rule at its plainest: from the left, the longest secret first. */
static void mask_whole(struct strings secrets, struct span text, struct buf *out)
{
    for (size_t at = 0, longest; at < text.len; at += MAX(longest, 1)) {
        longest = 0;
        for (size_t i = 0; i < secrets.count; i++)
            if (starts_with(text.data + at, secrets.items[i]))
                longest = MAX(longest, strlen(secrets.items[i]));
        buf_add(out, longest ? "***" : text.data + at, longest ? 3 : 1);
    }
}

TEST(where_pieces_end_makes_no_difference_and_no_secret_is_left)
{
    for (int round = 0; round < 30000; round++) {
        AUTO_BUF struct buf one = {.max = 8};
        AUTO_BUF struct buf two = {.max = 8};
        AUTO_BUF struct buf text = {.max = 32};
        AUTO_BUF struct buf pieces = {.max = 128};
        AUTO_BUF struct buf whole = {.max = 128};
        add_random_bytes(&one, BYTES("ab"), 1 + random_below(5));
        add_random_bytes(&two, BYTES("ab"), 1 + random_below(5));
        add_random_bytes(&text, BYTES("aaabbb\0"), random_below(24));
        struct strings secrets = {.items = (const char *[]){buf_text(&one), buf_text(&two)},
                                  .count = 2};
        mask_in_pieces(secrets, buf_span(&text), &pieces);
        mask_whole(secrets, buf_span(&text), &whole);
        assert_true(spans_equal(buf_span(&pieces), buf_span(&whole)));
        assert_null(memmem(buf_text(&pieces), pieces.len, buf_text(&one), one.len));
        assert_null(memmem(buf_text(&pieces), pieces.len, buf_text(&two), two.len));
    }
}

TEST(only_the_start_of_a_secret_is_held_back)
{
    struct masker masker =
        masker_create((struct strings){.items = (const char *[]){"secret"}, .count = 1}, NULL);
    AUTO_BUF struct buf out = {.max = KIB};
    masker_add(&masker, span_of("a sec"), &out);
    assert_string_equal(buf_text(&out), "a ");
    masker_add(&masker, span_of("ond secret"), &out);
    assert_string_equal(buf_text(&out), "a second ***");
    masker_free(&masker);
}

static const char *token[] = {"sk-0123456789abcdef"};

static void assert_run(struct buf *unfinished, bool was_killed, const char *written,
                       const char *expected)
{
    struct masker masker = masker_create((struct strings){.items = token, .count = 1}, unfinished);
    AUTO_BUF struct buf out = {.max = KIB};
    for (struct span text = span_of(written); text.len;)
        masker_add(&masker, take_random_piece(&text), &out);
    masker_end(&masker, was_killed, &out);
    masker_free(&masker);
    assert_string_equal(buf_text(&out), expected);
}

TEST(a_secret_that_a_kill_cut_is_masked)
{
    assert_run(NULL, true, "a sk-01", "a ***");
    assert_run(NULL, true, "a sk-01\n", "a sk-01\n");
    assert_run(NULL, false, "yes", "yes");
}

TEST(a_secret_is_masked_across_turns)
{
    for (int round = 0; round < 100; round++) {
        AUTO_BUF struct buf unfinished = {0};
        assert_run(&unfinished, false, "a sk-01", "a ***");
        assert_run(&unfinished, false, "", "");
        assert_run(&unfinished, false, "23456789abcd", "***");
        assert_run(&unfinished, false, "ef, yes", "***, yes");
        assert_run(&unfinished, false, "k-0 is no secret", "k-0 is no secret");
        assert_run(&unfinished, false, "def f", "def f");
        /* Its start was written between the turns. */
        assert_run(&unfinished, false, "89abcdef 89abcdef", "*** 89abcdef");
    }
}

TEST(a_secret_that_a_launcher_cut_is_dropped)
{
    AUTO_BUF struct buf text = {.max = MIB};
    buf_printf(&text, "%s%*ssk-0123...", *token, MAX_VALUE_BYTES - 29, "");
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    execution.value = buf_span(&text);

    mask_reports((struct strings){.items = token, .count = 1}, false, &execution);

    assert_true(starts_with(execution.value.data, "*** "));
    assert_string_equal(execution.value.data + execution.value.len - 4, " ...");
}

static void assert_data(const char *secret, const char *data, const char *expected)
{
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    execution.data = span_of(data);
    mask_reports((struct strings){.items = &secret, .count = 1}, false, &execution);
    assert_string_equal(execution.data.data, expected);
    assert_null(execution.exception.data);
}

TEST(data_stays_json_and_keeps_its_digits)
{
    assert_data("1234", "{\"1234\": [912340, 1.10, \"\\\"1234\\\\\", null]}",
                "{\"***\": [\"9***0\", 1.10, \"\\\"***\\\\\", null]}");
    assert_data("1", "1", "\"***\"");
    assert_data("key", "not JSON: key", "not JSON: ***");
    assert_data("{\"a\": 1}", "{\"a\": 1}", "***");
}

TEST(no_escape_hides_a_secret_in_data)
{
    assert_data("a/\xC3\xA9\n", "[\"<\\u0061\\/\\u00e9\\u000a>\"]", "[\"<***>\"]");
    assert_data("key", "[\"\\u0000\\u0061\"]", "[\"\\u0000\\u0061\"]");
}

TEST(a_file_keeps_its_size)
{
    char content[] = "\0keykey ke";
    struct output_file omitted = {.path = "big", .size = 99};
    struct output_file file = {
        .next = &omitted, .path = "a key.txt", .size = sizeof content - 1, .content = content};
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    execution.files = &file;
    mask_reports((struct strings){.items = (const char *[]){"key"}, .count = 1}, false, &execution);
    assert_string_equal(file.path, "a ***.txt");
    assert_true(spans_equal((struct span){file.content, file.size}, BYTES("\0****** ke")));
    assert_null(omitted.content);
}

static void assert_printed(const char *secret, const char *printed, const char *expected)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings encodings =
        secret_encodings_of((struct strings){.items = &secret, .count = 1}, &arena);
    assert_string_equal(mask_text(encodings, span_of(printed), &arena).data, expected);
}

TEST(usual_encodings_and_long_lines_are_masked)
{
    assert_printed("a\"'\\\n\x1B", "\"a\\\"'\\\\\\n\\u001b\"", "\"***\"");
    assert_printed("a\"'\\\n\x1B", "'a\"\\'\\\\\\n\\x1b'", "'***'");
    assert_printed("a/<&>\"", "a\\u002f\\u003c&\\u003e\\\"", "***");
    assert_printed("a'\x01", "\"a'\\x01\"", "\"***\"");
    assert_printed("{\r\n  0123456789abcdef\r\n}\n", "{ '0123456789abcdef\\n' }", "{ '***\\n' }");
}

TEST(a_password_within_a_value_is_masked_by_itself)
{
    const char *url = "postgresql://app:p%40ss:word@db.example.com/app";
    assert_printed(url, "app p%40ss:word p@ss:word db.example.com", "app *** *** db.example.com");
    assert_printed("https://example.com:443/a@b", "443/a", "443/a");
    assert_printed("amqp://guest:guest@h", "guest", "guest");
    const char *json = "{\"user\":\"reporter\",\"apiKey\":\"a\\/bcdef\",\"token\":1234567}";
    assert_printed(json, "reporter a/bcdef ?key=a%2Fbcdef", "reporter *** ?key=***");
}

TEST(a_quoted_part_of_a_secret_is_masked_in_whole_characters)
{
    const char *secret = "0123456789abcdef\u00e9ghijklmnop";
    char text[] = "01234567...ijklmnop, 0123456, 9abcdef\u00e8!";

    mask_parts((struct strings){.items = &secret, .count = 1}, text);

    assert_string_equal(text, "***...***, 0123456, ***!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(where_pieces_end_makes_no_difference_and_no_secret_is_left),
        cmocka_unit_test(only_the_start_of_a_secret_is_held_back),
        cmocka_unit_test(a_secret_that_a_kill_cut_is_masked),
        cmocka_unit_test(a_secret_is_masked_across_turns),
        cmocka_unit_test(a_secret_that_a_launcher_cut_is_dropped),
        cmocka_unit_test(data_stays_json_and_keeps_its_digits),
        cmocka_unit_test(no_escape_hides_a_secret_in_data),
        cmocka_unit_test(a_file_keeps_its_size),
        cmocka_unit_test(usual_encodings_and_long_lines_are_masked),
        cmocka_unit_test(a_password_within_a_value_is_masked_by_itself),
        cmocka_unit_test(a_quoted_part_of_a_secret_is_masked_in_whole_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
