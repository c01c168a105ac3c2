/* The rules, checked against an inspector's facts and against Bash, and the prescan. */
#include <stdlib.h>

#include "policy/prescan.h"
#include "policy/rules.h"
#include "tests/unit/support.h"

#define FACT(kind, name) "{\"kind\":\"" kind "\",\"name\":\"" name "\",\"line\":3}"

static struct config config;
static struct compiled_rules *rules;

/* The built-in rules, then rule_0 to rule_199, then one that counts only with rule_199. */
static bool load_settings(void)
{
    AUTO_BUF struct buf text = {.max = MIB};
    buf_add_text(&text, "rules = {");
    for (int i = 0; i < 200; i++)
        buf_printf(&text, "rule_%d = { message = \"m\"; python = [\"name_%d\"]; };", i, i);
    buf_add_text(
        &text,
        "last = { message = \"m\"; python = [\"name_last\"]; only_with = \"rule_199\"; }; };");
    struct error err = {0};
    clearenv();
    return load_config_text(&config, buf_span(&text), NULL, &err);
}

static int set_up(void **state)
{
    (void)state;
    if (!load_settings())
        return 1;
    rules = compiled_rules_create(&config);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    compiled_rules_free(rules);
    config_free(&config);
    return 0;
}

static struct job job_in(const char *language, const char *code)
{
    return (struct job){.language = rows_find(&config.languages, language), .code = span_of(code)};
}

/* Such as "network:3 subprocess:4", valid until the next call. `facts` may be NULL. */
static const char *findings_for(struct job job, enum policy policy, const char *facts)
{
    static char summary[512];
    struct findings findings = {0};
    policy_check(rules, &job, policy, span_of(facts), &findings);
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.max = sizeof summary - 1};
    struct span list = findings.json.len ? buf_span(&findings.json) : span_of("[]");
    for (struct json_members finding = {.rest = list}; json_next(&finding);)
        buf_printf(&text, "%s%s:%.0f", text.len ? " " : "",
                   json_string(json_get(finding.value, "rule"), &arena).data,
                   json_number(json_get(finding.value, "line")));
    text_format(summary, sizeof summary, "%s", buf_text(&text));
    assert_int_equal(findings.violation, text.len > 0);
    findings_free(&findings);
    return summary;
}

static const char *python_findings(enum policy policy, const char *facts)
{
    return findings_for(job_in("python", ""), policy, facts);
}

static const char *bash_findings(const char *code)
{
    return findings_for(job_in("bash", code), POLICY_WARN, NULL);
}

TEST(a_fact_breaks_the_rule_that_names_it)
{
    static const char *const rows[][2] = {
        {"[" FACT("use", "os.execv") "]", "subprocess:3"},
        {"[" FACT("import", "socket") "]", "network:3"},
        {"[" FACT("path", "/etc/passwd") "]", "outside_path:3"},
        {"[" FACT("path", "/dev/null") "]", ""},
        {"[" FACT("use", "os.getcwd") "]", ""},
        {"[" FACT("use", "child_process") "]", ""}, /* A name of Node's. */
        {"[" FACT("missing", "httpx") "]", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_string_equal(python_findings(POLICY_WARN, rows[i][0]), rows[i][1]);
}

TEST(nothing_is_found_with_the_policy_off)
{
    assert_string_equal(python_findings(POLICY_OFF, "[" FACT("use", "eval") "]"), "");
}

TEST(a_rule_with_only_with_counts_once_the_other_matches_even_later)
{
    const char *alone = "[" FACT("use", "base64.b64decode") "," FACT("import", "socket") "]";
    const char *both = "[" FACT("use", "base64.b64decode") "," FACT("use", "eval") "]";

    assert_string_equal(python_findings(POLICY_WARN, alone), "network:3");
    assert_string_equal(python_findings(POLICY_WARN, both),
                        "decoded_payload:3 dynamic_evaluation:3");
}

TEST(no_rule_is_taken_for_another_however_many_there_are)
{
    const char *with_135 = "[" FACT("use", "name_135") "," FACT("use", "name_last") "]";
    const char *with_199 = "[" FACT("use", "name_199") "," FACT("use", "name_last") "]";

    assert_string_equal(python_findings(POLICY_WARN, with_135), "rule_135:3");
    assert_string_equal(python_findings(POLICY_WARN, with_199), "rule_199:3 last:3");
}

TEST(a_syntax_error_counts_only_when_enforcing)
{
    const char *facts = "[" FACT("unreadable", "syntax") "]";

    assert_string_equal(python_findings(POLICY_WARN, facts), "");
    assert_string_equal(python_findings(POLICY_ENFORCE, facts), "unreadable:3");
}

TEST(source_that_nothing_has_read_is_unreadable)
{
    assert_string_equal(python_findings(POLICY_WARN, NULL), "unreadable:0");
    assert_string_equal(findings_for(job_in("c", ""), POLICY_ENFORCE, NULL), "unreadable:0");
    assert_string_equal(findings_for(job_in("c", ""), POLICY_WARN, NULL), "");
}

TEST(bash_is_matched_line_by_line_without_its_comments)
{
    assert_string_equal(bash_findings("echo 1\n  # x; curl y\nls; curl y\r\n"), "network:3");
    assert_string_equal(bash_findings("echo curly evaluation"), "");
    assert_string_equal(bash_findings("base64 -d x"), "");
    assert_string_equal(bash_findings("base64 -d x\neval y"),
                        "decoded_payload:1 dynamic_evaluation:2");
}

TEST(a_match_is_found_anywhere_in_a_long_line_of_bash)
{
    for (size_t before = 1780; before < 2060; before += 7) {
        AUTO_BUF struct buf code = {.max = 8 * KIB};
        add_repeated(&code, "x", before);
        buf_add_text(&code, " /etc/passwd ");
        add_repeated(&code, "x", 2000);

        assert_contains(bash_findings(buf_text(&code)), "outside_path:1");
    }
}

TEST(a_jobs_files_are_read_if_they_are_source)
{
    struct job_file file = {.path = "notes.txt", .content.bytes = span_of("\ncurl y")};
    struct job job = job_in("bash", "true");
    job.files = &file;
    job.file_count = 1;
    assert_string_equal(findings_for(job, POLICY_WARN, NULL), "");
    assert_false(prescan_has_source_files(&job));

    file.path = "lib.sh";
    assert_string_equal(findings_for(job, POLICY_WARN, NULL), "network:2");
    assert_true(prescan_has_source_files(&job));
}

struct prescan_row {
    const char *language, *code;
    bool expected;
};

TEST(the_prescan_says_that_rules_may_break_when_in_doubt)
{
    static const struct prescan_row rows[] = {
        {"python", "import os\nprint(evaluation)", true}, /* It could be os.? */
        {"python", "from marshal import loads as f", true},
        {"python", "# eval", true},
        {"python", "open('/etc/passwd')", true},
        {"python", "# coding: utf-7", true},
        {"python", "\xEF\xBD\x85val('1')", true}, /* Python reads a full-width e as e. */
        {"python", "print(evaluation, 1 / 2)", false},
        {"javascript", "require(name)", true},
        {"javascript", "require('f' + 's')", true},
        {"javascript", "\\u0065val('1')", true},
        {"javascript", "f.constructor('1')", true},
        {"javascript", "const fs = require('fs')", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct job job = job_in(rows[i].language, rows[i].code);
        if (prescan_may_break_rules(&job, &config.rules) != rows[i].expected)
            fail_msg("the wrong answer for: %s", rows[i].code);
    }
}

TEST(the_prescan_says_that_packages_may_be_needed_when_in_doubt)
{
    static const struct prescan_row rows[] = {
        {"python", "import sympy", true},
        {"python", "import math, sympy", true},
        {"python", "import math, \\\n sympy", true},
        {"python", "from sympy import pi", true},
        {"python", "__import__(name)", true},
        {"python", "import math, json\nfrom math import pi", false},
        {"javascript", "require('lodash')", true},
        {"javascript", "require(name)", true},
        {"javascript", "import { x } from 'node:fs'", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct job job = job_in(rows[i].language, rows[i].code);
        if (prescan_may_need_packages(&job) != rows[i].expected)
            fail_msg("the wrong answer for: %s", rows[i].code);
    }
}

TEST(the_prescan_trusts_no_import_in_a_jobs_own_image)
{
    struct job job = job_in("python", "import math");
    job.image = "mine";

    assert_true(prescan_may_need_packages(&job));
}

TEST(a_turns_shell_text_is_matched_as_bash_from_its_line_on)
{
    assert_string_equal(findings_for(job_in("python", ""), POLICY_WARN,
                                     "[" FACT("shell", "ls\\n# curl\\ncurl a") "]"),
                        "network:5");
}

TEST(the_prescan_tells_magics_from_pythons_own_signs)
{
    const struct {
        const char *code;
        bool has_magics, needs_packages;
    } rows[] = {
        {"if a:\n\t!ls", true, false}, {"d['k'] = !ls", true, false},
        {"\nrm -r a", true, false},    {"%run a.py", true, true},
        {"!python3 a.py", true, true}, {"run(a != b % 2, 'x=%d!' % c)", false, false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct job job = job_in("python", rows[i].code);
        assert_false(prescan_may_have_magics(&job));
        job.op = OP_TURN;
        assert_int_equal(prescan_may_have_magics(&job), rows[i].has_magics);
        assert_int_equal(prescan_may_need_packages(&job), rows[i].needs_packages);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fact_breaks_the_rule_that_names_it),
        cmocka_unit_test(nothing_is_found_with_the_policy_off),
        cmocka_unit_test(a_rule_with_only_with_counts_once_the_other_matches_even_later),
        cmocka_unit_test(no_rule_is_taken_for_another_however_many_there_are),
        cmocka_unit_test(a_syntax_error_counts_only_when_enforcing),
        cmocka_unit_test(source_that_nothing_has_read_is_unreadable),
        cmocka_unit_test(bash_is_matched_line_by_line_without_its_comments),
        cmocka_unit_test(a_match_is_found_anywhere_in_a_long_line_of_bash),
        cmocka_unit_test(a_jobs_files_are_read_if_they_are_source),
        cmocka_unit_test(the_prescan_says_that_rules_may_break_when_in_doubt),
        cmocka_unit_test(the_prescan_says_that_packages_may_be_needed_when_in_doubt),
        cmocka_unit_test(the_prescan_trusts_no_import_in_a_jobs_own_image),
        cmocka_unit_test(a_turns_shell_text_is_matched_as_bash_from_its_line_on),
        cmocka_unit_test(the_prescan_tells_magics_from_pythons_own_signs),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
