#include <string.h>

#include "session/saved_state.h"
#include "tests/unit/support.h"

#define FIELDS(text) ((struct span){text, sizeof(text) - 1})

static const char *secret = "hunter2-hunter2";
static const struct strings secrets = {.items = &secret, .count = 1};

static const struct interpreter own = {.id = OWN_INTERPRETER_ID};

TEST(names_are_masked_escaped_sorted_and_given_once)
{
    struct variables_report report = {0};

    kernel_report_add_names(FIELDS("Nz\0Nkey_hunter2-hunter2\0Na\nb\0Nunfinished"), &own, secrets,
                            &report);
    kernel_report_add_names(FIELDS("Nz\0D\0\0"), &own, secrets, &report);

    assert_int_equal(report.not_kept.count, 3);
    assert_string_equal(report.not_kept.items[0], "a\\nb");
    assert_string_equal(report.not_kept.items[1], "key_***");
    assert_string_equal(report.not_kept.items[2], "z");
    variables_report_free(&report);
}

TEST(a_flood_of_names_is_cut_with_a_mark)
{
    struct buf fields = {.max = MAX_SAVE_REPORT_BYTES};
    for (int i = 0; i < 20000; i++)
        buf_printf(&fields, "Nv%d%c", i, 0);
    struct variables_report report = {0};

    kernel_report_add_names(buf_span(&fields), &own, secrets, &report);

    assert_in_range(report.not_kept.count, 1000, 5001);
    assert_true(strings_have(report.not_kept, "..."));
    variables_report_free(&report);
    buf_free(&fields);
}

TEST(a_report_that_is_not_done_gives_its_reason)
{
    struct error err = {0};
    assert_true(kernel_report_check(FIELDS("P7\0D\0\0"), secrets, &err));

    assert_false(kernel_report_check(FIELDS("P7\0B\0\0"), secrets, &err));
    assert_int_equal(err.code, ERR_NO_MEMORY);
    assert_false(kernel_report_check(FIELDS("Fno hunter2-hunter2\0"), secrets, &err));
    assert_string_equal(err.message, "no ***");
    assert_false(kernel_report_check((struct span){0}, secrets, &err));
    assert_int_equal(err.code, ERR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_masked_escaped_sorted_and_given_once),
        cmocka_unit_test(a_flood_of_names_is_cut_with_a_mark),
        cmocka_unit_test(a_report_that_is_not_done_gives_its_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
