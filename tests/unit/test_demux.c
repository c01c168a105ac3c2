#include "docker/demux.h"
#include "tests/unit/support.h"

TEST(streams_are_split_wherever_the_pieces_end)
{
    for (int round = 0; round < 500; round++) {
        struct span rest = BYTES("\1\0\0\0\0\0\0\2hi"
                                 "\1\0\0\0\0\0\0\0"
                                 "\2\0\0\0\0\0\0\4oops"
                                 "\1\0\0\0\0\0\0\1!");
        struct demux demux = {0};
        struct error err = {0};
        AUTO_BUF struct buf out = {.max = KIB};
        AUTO_BUF struct buf other = {.max = KIB};
        while (rest.len)
            assert_true(demux_add(&demux, take_random_piece(&rest), &out, &other, &err));
        assert_string_equal(buf_text(&out), "hi!");
        assert_string_equal(buf_text(&other), "oops");
    }
}

TEST(unframed_text_is_the_engines_error)
{
    struct error err = {0};
    struct buf none = {0};
    assert_false(demux_add(&(struct demux){0}, span_of("no such container"), &none, &none, &err));
    assert_contains(err.message, "no such container");
}

TEST(output_past_the_cap_is_an_error)
{
    struct error err = {0};
    AUTO_BUF struct buf out = {.max = 2};
    assert_false(demux_add(&(struct demux){0}, BYTES("\1\0\0\0\xFF\xFF\xFF\xFFxyz"), &out,
                           &(struct buf){0}, &err));
    assert_int_equal(err.code, ERR_SYSTEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_are_split_wherever_the_pieces_end),
        cmocka_unit_test(unframed_text_is_the_engines_error),
        cmocka_unit_test(output_past_the_cap_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
