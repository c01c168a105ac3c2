#include "guest/output_ring.h"
#include "job/process_output.h"
#include "tests/unit/support.h"

#define SECRET "sk-0123456789"

static const char *secret_items[] = {SECRET};
static const struct strings secrets = {.items = secret_items, .count = 1};

static struct output_taken assert_gives(struct strings hidden, struct output_window window,
                                        const char *expected)
{
    AUTO_BUF struct buf out = {0};
    struct output_taken taken = process_output_take(hidden, &window, &out);
    assert_string_equal(buf_text(&out), expected);
    return taken;
}

TEST(the_start_of_a_secret_is_left_for_the_next_read)
{
    struct output_window cut = {.bytes = span_of("key: sk-0123")};
    assert_int_equal(assert_gives(secrets, cut, "key: ").used, 5);
    assert_gives(secrets, (struct output_window){.bytes = span_of(SECRET "!")}, "***!");

    cut.is_last = true;
    assert_int_equal(assert_gives(secrets, cut, "key: sk-0123").used, cut.bytes.len);
    cut.was_killed = true;
    assert_gives(secrets, cut, "key: ***");
}

TEST(no_part_of_a_secret_shows_wherever_a_loss_ends)
{
    const char *stream = SECRET "................";
    for (size_t lost = 0; lost < strlen(SECRET); lost++) {
        AUTO_BUF struct buf out = {0};
        struct output_window window = {.bytes = span_of(stream + lost), .follows_loss = true};
        struct output_taken taken = process_output_take(secrets, &window, &out);
        assert_int_equal(taken.used, window.bytes.len);
        assert_int_equal(strspn(buf_text(&out), "*."), out.len);
    }
}

TEST(characters_stay_whole_at_both_ends)
{
    struct output_window window = {.bytes = span_of("\x82\xAC"
                                                    "5 \xE2\x82"),
                                   .follows_loss = true};
    struct output_taken taken = assert_gives((struct strings){0}, window, "5 ");
    assert_int_equal(taken.skipped, 2);
    assert_int_equal(taken.used, 4);

    window.is_last = true;
    assert_gives((struct strings){0}, window, "5 \xE2\x82");
}

TEST(binary_output_is_not_held_back)
{
    assert_gives((struct strings){0}, (struct output_window){.bytes = span_of("\xFF\xE2")},
                 "\xFF\xE2");
}

TEST(a_secret_of_several_lines_is_known_as_a_terminal_shows_it)
{
    AUTO_ARENA struct arena arena = {0};
    const char *items[] = {"user\npass"};
    struct strings shown =
        process_output_terminal_secrets((struct strings){.items = items, .count = 1}, &arena);
    assert_gives(shown, (struct output_window){.bytes = span_of("user\r\npass\r\n")}, "***\r\n");
}

TEST(a_ring_keeps_the_end_of_its_stream)
{
    struct output_ring ring = {.capacity = 4};
    output_ring_add(&ring, span_of("abc"));
    assert_int_equal(output_ring_start(&ring), 0);
    output_ring_add(&ring, span_of("defghij"));

    assert_int_equal(output_ring_start(&ring), 6);
    assert_true(span_is(output_ring_piece(&ring, 6, 10), "gh"));
    assert_true(span_is(output_ring_piece(&ring, 8, 10), "ij"));
    output_ring_free(&ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_start_of_a_secret_is_left_for_the_next_read),
        cmocka_unit_test(no_part_of_a_secret_shows_wherever_a_loss_ends),
        cmocka_unit_test(characters_stay_whole_at_both_ends),
        cmocka_unit_test(binary_output_is_not_held_back),
        cmocka_unit_test(a_secret_of_several_lines_is_known_as_a_terminal_shows_it),
        cmocka_unit_test(a_ring_keeps_the_end_of_its_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
