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

static const int64_t now_ms = 1896091200000; /* 2030-01-31T12:00:00Z */

TEST(ages_names_and_short_dates_are_read)
{
    const char *const cases[][2] = {
        {"90s", "2030-01-31T11:58:30.000Z"},
        {"1d12h", "2030-01-30T00:00:00.000Z"},
        {"2w5m", "2030-01-17T11:55:00.000Z"},
        {"999999999w999999999w", "1970-01-01T00:00:00.000Z"},
        {"now", "2030-01-31T12:00:00.000Z"},
        {"today", "2030-01-31T00:00:00.000Z"},
        {"yesterday", "2030-01-30T00:00:00.000Z"},
        {"2028-02-29", "2028-02-29T00:00:00.000Z"},
        {"2028-02-29 09:30", "2028-02-29T09:30:00.000Z"},
        {"2028-02-29T09:30:15.25", "2028-02-29T09:30:15.250Z"},
        {"2028-02-29T09:30:15+02:00", "2028-02-29T07:30:15.000Z"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err = {0};
        int64_t wall_ms = 0;
        char text[TIMESTAMP_SIZE];
        assert_true(timestamp_parse_human(cases[i][0], now_ms, &wall_ms, &err));
        timestamp_format(wall_ms, text);
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(doubtful_ages_and_dates_are_refused)
{
    const char *const texts[] = {
        "",       "7",        "h",          "-2h", "1.5h",        "2h3",        "1M",
        "1month", "2030-1-1", "2030-02-30", "1y",  "9999999999s", "31/01/2030", "2030-01-31 25:00"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        struct error err = {0};
        int64_t wall_ms = 0;
        assert_false(timestamp_parse_human(texts[i], now_ms, &wall_ms, &err));
        assert_int_equal(err.code, ERR_INVALID);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_in_their_zone),
        cmocka_unit_test(partial_and_unreal_times_are_refused),
        cmocka_unit_test(ages_names_and_short_dates_are_read),
        cmocka_unit_test(doubtful_ages_and_dates_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
