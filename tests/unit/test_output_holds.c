#include "guest/output_holds.h"
#include "tests/unit/support.h"

enum { NOW_MS = 5000 };

TEST(a_ring_takes_only_what_its_slowest_reader_leaves_room_for)
{
    struct output_ring ring = {.capacity = 100, .written = 250};
    struct output_holds holds = {0};
    int64_t retry_ms = 0;
    assert_int_equal(output_holds_room(&holds, &ring, NOW_MS, &retry_ms), SIZE_MAX);

    output_holds_set(&holds, 1, 250);
    output_holds_set(&holds, 2, 180);
    assert_int_equal(output_holds_room(&holds, &ring, NOW_MS, &retry_ms), 30);

    output_holds_set(&holds, 2, 20);
    assert_int_equal(output_holds_room(&holds, &ring, NOW_MS, &retry_ms), 0);
}

TEST(a_readers_time_runs_from_the_first_output_after_its_read)
{
    struct output_ring ring = {.capacity = 100};
    struct output_holds holds = {0};
    int64_t retry_ms = 0;
    int64_t first_output_ms = 100 * (int64_t)PROCESS_HOLD_MS;
    output_holds_set(&holds, 1, 0);
    assert_int_equal(output_holds_room(&holds, &ring, first_output_ms, &retry_ms), 100);
    ring.written = 100;

    assert_int_equal(output_holds_room(&holds, &ring, first_output_ms + 1, &retry_ms), 0);
    assert_int_equal(retry_ms, first_output_ms + PROCESS_HOLD_MS);
    assert_int_equal(output_holds_room(&holds, &ring, retry_ms, &retry_ms), SIZE_MAX);
}

TEST(a_reader_that_comes_back_gets_its_time_anew)
{
    struct output_ring ring = {.capacity = 100, .written = 100};
    struct output_holds holds = {0};
    int64_t retry_ms = 0;
    output_holds_set(&holds, 1, 0);
    assert_int_equal(output_holds_room(&holds, &ring, NOW_MS, &retry_ms), 0);

    output_holds_set(&holds, 1, 10);

    assert_int_equal(output_holds_room(&holds, &ring, retry_ms, &retry_ms), 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_takes_only_what_its_slowest_reader_leaves_room_for),
        cmocka_unit_test(a_readers_time_runs_from_the_first_output_after_its_read),
        cmocka_unit_test(a_reader_that_comes_back_gets_its_time_anew),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
