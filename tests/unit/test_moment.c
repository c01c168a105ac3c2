#include "common/moment.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "common/timestamp.h"

static const int64_t now_ms = 1896091200000; /* 2030-01-31T12:00:00Z */

static void each_form_names_its_moment(void **state)
{
    (void)state;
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
        assert_true(timestamp_parse_relative(cases[i][0], now_ms, &wall_ms, &err));
        timestamp_format(wall_ms, text);
        assert_string_equal(text, cases[i][1]);
    }
}

static void anything_doubtful_is_refused(void **state)
{
    (void)state;
    const char *const texts[] = {
        "",       "7",        "h",          "-2h", "1.5h",        "2h3",        "1M",
        "1month", "2030-1-1", "2030-02-30", "1y",  "9999999999s", "31/01/2030", "2030-01-31 25:00"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        struct error err = {0};
        int64_t wall_ms = 0;
        assert_false(timestamp_parse_relative(texts[i], now_ms, &wall_ms, &err));
        assert_int_equal(err.code, ERR_INVALID);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_names_its_moment),
        cmocka_unit_test(anything_doubtful_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
