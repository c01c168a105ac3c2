#include "deps/missing_import.h"
#include "tests/unit/support.h"

static bool names_the_import(const char *stdout_text, const char *stderr_text)
{
    AUTO_BUF struct buf names = {.max = KIB};
    missing_import_add_name(&names, span_of("odf.text"));
    missing_import_add_name(&names, span_of(""));
    missing_import_add_name(&names, span_of("lxml"));
    return missing_import_named_in(buf_span(&names), span_of(stdout_text), span_of(stderr_text));
}

TEST(any_error_that_gives_the_name_counts)
{
    assert_true(names_the_import("", "Traceback\nModuleNotFoundError: No module named 'odf'\n"));
    assert_true(
        names_the_import("", "FeatureNotFound: the features you requested: lxml. Install it?"));
    assert_true(names_the_import("", "please install LXML"));
    assert_true(names_the_import("E   ModuleNotFoundError: No module named 'lxml'\n", ""));
}

TEST(other_failures_are_the_programs_own)
{
    assert_false(names_the_import("", ""));
    assert_false(names_the_import("", "ModuleNotFoundError: No module named 'lxml_invented'\n"));
    assert_false(
        names_the_import("", "    parse(page, 'lxml')\nNameError: name 'page' is not defined\n"));
    assert_false(names_the_import("doing without lxml\n", "ZeroDivisionError: division by zero\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_error_that_gives_the_name_counts),
        cmocka_unit_test(other_failures_are_the_programs_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
