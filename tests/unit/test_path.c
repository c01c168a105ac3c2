#include "common/glob.h"
#include "common/percent.h"
#include "job/path.h"
#include "tests/unit/support.h"

TEST(a_path_is_resolved_or_refused)
{
    static const char *const rows[][2] = {
        {"a/./b//c", "a/b/c"},  {"/sandbox/a", "a"}, {"a/../b", "b"},
        {"..a/...", "..a/..."}, {"../a", NULL},      {"a/../../a", NULL},
        {"/sandboxed/a", NULL}, {"/sandbox", NULL},  {"/etc/a", NULL},
        {"/sandbox/..", NULL},  {"", NULL},          {".", NULL},
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct error err = {0};
        assert_string_equal(path_inside_sandbox(rows[i][0], &arena, &err) ?: "refused",
                            rows[i][1] ?: "refused");
    }
}

TEST(an_output_may_be_in_another_writable_folder_but_cannot_leave_it)
{
    static const char *const rows[][2] = {
        {"a", "a"},
        {"/sandbox/a", "a"},
        {"/tmp//a/./b", "/tmp/a/b"},
        {"/mnt/**", "/mnt/**"},
        {"/tmp/../etc/a", NULL},
        {"/tmp", NULL},
        {"/tmpx/a", NULL},
        {"/run/sandq/a", NULL},
        {"/tmp//sandbox/a", "/tmp/sandbox/a"},
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct error err = {0};
        assert_string_equal(path_of_output(rows[i][0], &arena, &err) ?: "refused",
                            rows[i][1] ?: "refused");
    }
}

TEST(a_sessions_path_is_relative_only_in_the_working_folder)
{
    static const char *const rows[][2] = {
        {"a//b/", "a/b"},
        {"/sandbox/", "."},
        {"//sandbox/a", "a"},
        {"/tmp/../sandbox/a", "a"},
        {"/sandboxed", "/sandboxed"},
        {"/", "/"},
        {"~", "/home/sandbox"},
        {"~/a/./b", "/home/sandbox/a/b"},
        {"./~/a", "~/a"},
        {"~a", "~a"},
        {"../tmp", NULL},
        {"/sandbox/../tmp", NULL},
        {"/..", NULL},
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct error err = {0};
        const char *path = path_in_session(rows[i][0], &arena, &err);
        assert_string_equal(path ?: "refused", rows[i][1] ?: "refused");
        if (path)
            assert_string_equal(path_in_session(path_as_literal(path, &arena), &arena, &err), path);
    }
}

TEST(any_name_survives_percent_encoding)
{
    AUTO_ARENA struct arena arena = {0};
    const char *name = "\xC3\xA9 \xE9\xF0\x9F%41\n";

    const char *encoded = percent_encode_name(name, &arena);

    assert_string_equal(encoded, "\xC3\xA9 %E9%F0%9F%2541\n");
    assert_string_equal(percent_decode(encoded, &arena), name);
    assert_string_equal(percent_decode("%00%zz%2f%4", &arena), "%00%zz/%4");
}

TEST(the_working_folder_is_called_a_folder)
{
    static const char *const paths[] = {".", "./", "a/..", "/sandbox", "/sandbox/"};
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        struct error err = {0};
        assert_null(path_inside_sandbox(paths[i], &arena, &err));
        assert_contains(err.message, "is a folder");
    }
}

TEST(a_resolved_path_has_only_plain_parts)
{
    for (int round = 0; round < 5000; round++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf given = {.max = KIB};
        struct error err = {0};
        add_random_bytes(&given, BYTES("a../"), random_below(14));
        const char *path = path_inside_sandbox(buf_text(&given), &arena, &err);
        char framed[32];
        text_format(framed, sizeof framed, "/%s/", path ?: "refused");
        assert_false(strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../"));
    }
}

/* Takes random steps, and writes down both them and where they lead. False if they left. */
static bool wander(struct buf *steps, struct buf *place)
{
    static const char *const choices[] = {"..", "..", ".", "", "a", "...", "sandbox", ". .", "é"};
    size_t starts[8];
    size_t depth = 0;
    bool inside = true;
    for (size_t left = random_below(ARRAY_LEN(starts)); left > 0; left--) {
        const char *step = choices[random_below(ARRAY_LEN(choices))];
        buf_printf(steps, "/%s", step);
        if (strcmp(step, "..") == 0 && depth == 0) {
            inside = false;
        } else if (strcmp(step, "..") == 0) {
            buf_truncate(place, starts[--depth]);
        } else if (*step && strcmp(step, ".") != 0) {
            starts[depth++] = place->len;
            buf_printf(place, "/%s", step);
        }
    }
    return inside && depth > 0;
}

TEST(a_path_resolves_to_where_its_steps_lead)
{
    for (int round = 0; round < 5000; round++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf steps = {.max = KIB};
        AUTO_BUF struct buf place = {.max = KIB};
        struct error err = {0};
        buf_add_text(&steps, round % 2 ? "/sandbox" : ".");
        bool inside = wander(&steps, &place);
        assert_string_equal(path_inside_sandbox(buf_text(&steps), &arena, &err) ?: "refused",
                            inside ? buf_text(&place) + 1 : "refused");
    }
}

TEST(a_name_that_the_kernel_would_refuse_is_too_long)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf name = {.max = KIB};
    struct error err = {0};
    add_repeated(&name, "n", 255);
    assert_non_null(path_inside_sandbox(buf_text(&name), &arena, &err));
    buf_add_text(&name, "n");
    assert_null(path_inside_sandbox(buf_text(&name), &arena, &err));
    assert_contains(err.message, "too long");
}

TEST(only_a_double_star_crosses_folders)
{
    static const struct {
        const char *pattern, *path;
        bool matches;
    } rows[] = {
        {"**", "a/b/.c", true},
        {"*.txt", "a.txt", true},
        {"*.txt", "d/a.txt", false},
        {"**/*.txt", "a.txt", true},
        {"**/*.txt", "d/e/a.txt", true},
        {"d/**", "d/e/a", true},
        {"d/**", "d", false},
        {"a/**/b/c", "a/b/b/c", true},
        {"a?b", "a/b", false},
        {"[a-c].png", "b.png", true},
        {"a", "a/b", false},
        {"a/b", "a", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        if (glob_matches_path(rows[i].pattern, rows[i].path) != rows[i].matches)
            fail_msg("%s against %s", rows[i].pattern, rows[i].path);
}

TEST(many_double_stars_do_not_take_exponential_time)
{
    AUTO_BUF struct buf pattern = {.max = KIB};
    AUTO_BUF struct buf path = {.max = KIB};
    add_repeated(&pattern, "**/a/", 100);
    add_repeated(&path, "a/", 400);
    buf_add_text(&pattern, "b");
    buf_add_text(&path, "c");
    assert_false(glob_matches_path(buf_text(&pattern), buf_text(&path)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_is_resolved_or_refused),
        cmocka_unit_test(an_output_may_be_in_another_writable_folder_but_cannot_leave_it),
        cmocka_unit_test(a_sessions_path_is_relative_only_in_the_working_folder),
        cmocka_unit_test(any_name_survives_percent_encoding),
        cmocka_unit_test(the_working_folder_is_called_a_folder),
        cmocka_unit_test(a_resolved_path_has_only_plain_parts),
        cmocka_unit_test(a_path_resolves_to_where_its_steps_lead),
        cmocka_unit_test(a_name_that_the_kernel_would_refuse_is_too_long),
        cmocka_unit_test(only_a_double_star_crosses_folders),
        cmocka_unit_test(many_double_stars_do_not_take_exponential_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
