#include "common/timestamp.h"
#include "tests/unit/support.h"

TEST(times_are_read_in_their_zone)
{
    static const char *const rows[][2] = {
        {"2030-01-31T12:00:00Z", "2030-01-31T12:00:00.000Z"},
        {"2030-01-01t00:10:00.5+01:30", "2029-12-31T22:40:00.500Z"},
        {"2028-02-29 23:00:00.123456789-02:00", "2028-03-01T01:00:00.123Z"},
        {"2016-12-31T23:59:60z", "2016-12-31T23:59:59.000Z"},
        {"9999-12-31T23:59:59Z", "9999-12-31T23:59:59.000Z"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        int64_t wall_ms = 0;
        char text[TIMESTAMP_SIZE];
        assert_true(timestamp_parse(rows[i][0], &wall_ms));
        timestamp_format(wall_ms, text);
        assert_string_equal(text, rows[i][1]);
    }
}

TEST(partial_and_unreal_times_are_refused)
{
    static const char *const bad[] = {
        "",
        "2030-01-31",
        "2030-01-31T12:00:00",
        "2030-1-31T12:00:00Z",
        "2030-02-29T12:00:00Z",
        "2030-13-01T12:00:00Z",
        "2030-01-31T24:00:00Z",
        "2030-01-31T12:00:00.Z",
        "2030-01-31T12:00:00+0100",
        "2030-01-31T12:00:00+25:00",
        "2030-01-31T12:00:00Z ",
    };
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        if (timestamp_parse(bad[i], &(int64_t){0}))
            fail_msg("accepted: %s", bad[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_in_their_zone),
        cmocka_unit_test(partial_and_unreal_times_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
