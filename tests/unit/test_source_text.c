#include "job/source_text.h"
#include "tests/unit/support.h"

static void assert_read(const char *code, const char *expected, size_t stray_cr_line)
{
    AUTO_ARENA struct arena arena = {0};
    struct source_text source = source_text_read(span_of(code), true, &arena);
    assert_string_equal(source.text.data, expected);
    assert_int_equal(source.text.len, strlen(expected));
    assert_int_equal(source.stray_cr_line, stray_cr_line);
}

TEST(each_kind_of_line_end_becomes_lf)
{
    assert_read("", "", 0);
    assert_read("\r", "\n", 0);
    assert_read("\xEF\xBB\xBF# a\r\nb\r\n", "# a\nb\n", 0);
    assert_read("a\r\r\nb\r\r\n", "a\nb\n", 0);
    assert_read("a\rb\r", "a\nb\n", 0);
    assert_read("a\rb", "a\nb", 0);
    assert_read("a\r\rb\r\n", "a\n\nb\n", 0);
    assert_read("a\nb\r", "a\nb\n", 0);
    assert_read("# don't\recho it\\'s", "# don't\necho it\\'s", 0);
    assert_read("echo 'a\rb'\recho c", "echo 'a\nb'\necho c", 0);
    assert_read("cat <<E\ra\rE", "cat <<E\na\nE", 0);
}

TEST(a_cr_in_a_string_stays)
{
    static const char *const programs[] = {
        "tr -d '\r'",           "tr -d \"\r\"\n",
        "cat <<<'a\rb'",        "# don't\necho 'a\rb'\n",
        "echo \"\\\"\n\rb\"\n", "echo ${#a} '\r'\necho\n",
        "cat <<E\na\rb\nE\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(programs); i++)
        assert_read(programs[i], programs[i], 0);
}

TEST(a_lone_cr_among_lfs_is_reported_and_ends_a_comment)
{
    assert_read("a\nb\rc\nd\re\n", "a\nb\rc\nd\re\n", 2);
    assert_read("a // b\rc\nd\n", "a // b\nc\nd\n", 1);
}

TEST(a_lone_cr_is_reported_after_what_has_ended)
{
    static const struct {
        const char *code;
        size_t line;
    } rows[] = {
        {"echo $((1<<2))\na\rb\n", 2},
        {"(( a = (1) << 2 )); echo $[1<<2]\na\rb\n", 2},
        {"cat <<<a\na\rb\n", 2},
        {"echo 'a\\'\na\rb\n", 2},
        {"echo $'a\\''\na\rb\n", 2},
        {"cat <<E\ndon't\nE\na\rb\n", 4},
        {"cat <<E # don't\nE\na\rb\n", 3},
        {"cat <<- 'E F' | cat\n\ta\\\n\tE F\na\rb\n", 4},
        {"cat <<\\E <<\"F\"\nF\nE\n\r.\nF\na\rb\n", 6},
        {"cat <<E\na\nE\rb\n", 3},
        {"cat <<E\ra\nE\n", 1},
        {"echo $((1))\ncat <<E\nEnd\n E\na\rb\nE\n", 0},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_read(rows[i].code, rows[i].code, rows[i].line);
    assert_read("cat <<E\r\na\r\nE\r\na\rb\r\n", "cat <<E\na\nE\na\rb\n", 4);
}

TEST(only_bash_takes_no_escapes_in_single_quotes)
{
    AUTO_ARENA struct arena arena = {0};
    struct source_text other = source_text_read(span_of("'a\\'' # b\rc\nd\n"), false, &arena);
    assert_string_equal(other.text.data, "'a\\'' # b\nc\nd\n");
    assert_read("echo 'a\\'\recho 'b\\'", "echo 'a\\'\necho 'b\\'", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_line_end_becomes_lf),
        cmocka_unit_test(a_cr_in_a_string_stays),
        cmocka_unit_test(a_lone_cr_among_lfs_is_reported_and_ends_a_comment),
        cmocka_unit_test(a_lone_cr_is_reported_after_what_has_ended),
        cmocka_unit_test(only_bash_takes_no_escapes_in_single_quotes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
