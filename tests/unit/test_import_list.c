#include "sandbox/import_list.h"
#include "tests/unit/support.h"

static const char *plain_names[] = {"os", "json", "numpy"};
static const struct strings plain = {.items = plain_names, .count = ARRAY_LEN(plain_names)};

static struct import_list list_of(const char *names)
{
    struct import_list list = {0};
    text_format(list.names, sizeof list.names, "%s", names);
    return list;
}

TEST(only_imports_that_nothing_could_affect_are_listed)
{
    static const struct {
        const char *code, *names;
    } rows[] = {
        {"import a.b as c, d", "a a.b d "},
        {"from a import (b,  # c\n    d as e)\nfrom f import *", "a a.b a.d f "},
        {"import a\r\n\r\nimport b\r\nimport a\r\n", "a b "},
        {"'''Text.'''\nN = 10\ndef f():\n    print()\nimport a", "a "},
        {"try:\n    import a\nexcept ImportError:\n    import b\nimport c", "a "},
        {"import a\nsys.path.append('lib')\nimport b", "a "},
        {"import a\nx = setup()\nimport b", "a "},
        {"import a\nsys.modules['b'] = None\nimport b", "a "},
        {"def f():\n    import a", ""},
        {"from . import a\nimport b", ""},
        {"import caf\xc3\xa9, b", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_string_equal(import_list_read(rows[i].code).names, rows[i].names);
}

TEST(a_long_list_is_cut_between_names)
{
    AUTO_BUF struct buf code = {.max = MIB};
    for (int i = 1000; i < 9000; i++)
        buf_printf(&code, "import m%d\n", i);
    struct import_list list = import_list_read(buf_text(&code));

    assert_int_equal(strlen(list.names), (IMPORT_LIST_SIZE - 1) / 6 * 6);
    assert_true(starts_with(list.names, "m1000 m1001 "));
}

TEST(a_list_serves_programs_that_make_its_imports_in_an_order_that_is_as_good)
{
    static const struct {
        const char *loaded, *program;
        bool serves;
    } rows[] = {
        {"a ", "a b ", true},    {"a b ", "os a a.c json b ", true}, {"a b ", "a ", false},
        {"a b ", "b a ", false}, {"b ", "patcher b ", false},        {"a ", "ab ", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct import_list loaded = list_of(rows[i].loaded);
        struct import_list program = list_of(rows[i].program);
        if (import_list_serves(&loaded, &program, plain) != rows[i].serves)
            fail_msg("wrong for %s and %s", loaded.names, program.names);
    }
}

static struct import_list random_list(void)
{
    static const char *const lines[] = {"import os\n",  "import json\n", "import numpy\n",
                                        "import a.b\n", "import a\n",    "import c\n"};
    AUTO_BUF struct buf code = {.max = KIB};
    for (size_t count = random_below(6); count; count--)
        buf_add_text(&code, lines[random_below(ARRAY_LEN(lines))]);
    return import_list_read(buf_text(&code));
}

TEST(what_two_lists_have_in_common_serves_both)
{
    for (int round = 0; round < 2000; round++) {
        struct import_list left = random_list();
        struct import_list right = random_list();
        struct import_list common = import_list_common(&left, &right, plain);

        assert_true(import_list_serves(&common, &left, plain));
        assert_true(import_list_serves(&common, &right, plain));
        assert_string_equal(import_list_common(&left, &left, plain).names, left.names);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_imports_that_nothing_could_affect_are_listed),
        cmocka_unit_test(a_long_list_is_cut_between_names),
        cmocka_unit_test(a_list_serves_programs_that_make_its_imports_in_an_order_that_is_as_good),
        cmocka_unit_test(what_two_lists_have_in_common_serves_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
