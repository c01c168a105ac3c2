#include "commands/prompt_syntax.h"

#include "support.h"

/* The entry is complete at its last line, and at none before it. */
static void assert_ends_last(enum prompt_syntax syntax, const char *text)
{
    for (const char *end = strchr(text, '\n'); end; end = strchr(end + 1, '\n')) {
        char typed[256];
        text_format(typed, sizeof typed, "%.*s", (int)(end + 1 - text), text);
        if (prompt_is_complete(syntax, typed) != !end[1])
            fail_msg("misjudged \"%s\"", typed);
    }
}

TEST(python_entries)
{
    const char *const entries[] = {
        "x = '(' # [\n",
        "f(1,\n\n2)\n",
        "s = '''a\n\nit's'''\n",
        "for a in b:\n  c\n\n",
        "@d\ndef f(): 1\n\n",
        "{1:\n2}\n",
        "a = 1 + \\\n2\n",
        "'unclosed\n",
        "format(1)\n",
        "%%bash\necho '(\n\n",
        "%env A=(:\n",
        "%time a \\\n+ b\n",
        "if a:\n  !echo [\n\n",
        "(1\n% 2)\n",
        "match a:\n  case 1: 2\n\n",
        ")\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(entries); i++)
        assert_ends_last(SYNTAX_PYTHON, entries[i]);
}

TEST(shell_entries)
{
    const char *const entries[] = {
        "echo if $# done\n",
        "for a in b; do if c; then\nd\nfi\ndone\n",
        "case a in\nb) c;;\nesac\n",
        "cat <<'END'\nit's\nEND\n",
        "cat <<< a\n",
        "f() {\n:\n}\n",
        "a |\nb &&\nc &\n",
        "echo 'a\\'\n",
        "echo \"a\nb\"\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(entries); i++)
        assert_ends_last(SYNTAX_SHELL, entries[i]);
}

TEST(javascript_entries)
{
    const char *const entries[] = {"f('}', () => {\n\n})\n", "`a\nb`\n", "1 // it's {\n",
                                   "/* {\n*/\n"};
    for (size_t i = 0; i < ARRAY_LEN(entries); i++)
        assert_ends_last(SYNTAX_BRACES, entries[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(python_entries),
        cmocka_unit_test(shell_entries),
        cmocka_unit_test(javascript_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
