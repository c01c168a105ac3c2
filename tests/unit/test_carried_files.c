#include "client/carried_files.h"

#include "support.h"

#define LARGE_FILE "{\"path\":\"b\",\"omitted\":true}"

static struct carried_files carried_files_of_a_and_b(void)
{
    struct carried_files carried = {.max_bytes = KIB};
    assert_true(carried_files_put(&carried, "a", span_of("old"), false));
    assert_true(carried_files_put(&carried, "b", span_of("old"), false));
    return carried;
}

static void add_path(void *paths, const char *path)
{
    buf_add_text(paths, path);
}

/* Returns what carried_files_put_result does. */
static bool check_result(const char *result, size_t kept, const char *outdated)
{
    AUTO_CARRIED_FILES struct carried_files carried = carried_files_of_a_and_b();
    AUTO_BUF struct buf paths = {.max = KIB};
    struct carried_files_observer observer = {.outdated = add_path, .context = &paths};
    AUTO_ARENA struct arena arena = {0};
    struct result_view view = result_view_decode(span_of(result), &arena);

    bool whole = carried_files_put_result(&carried, &view, &observer);

    assert_int_equal(carried.count, kept);
    assert_string_equal(buf_text(&paths), outdated);
    return whole;
}

TEST(a_deleted_file_is_dropped)
{
    assert_true(check_result("{\"deleted\":[\"a\"]}", 1, "a"));
}

TEST(a_file_that_changed_and_did_not_come_is_dropped_alone)
{
    assert_false(check_result("{\"files\":[" LARGE_FILE "],\"truncated\":[\"files\"]}", 1, "b"));
}

TEST(all_are_dropped_if_a_change_may_be_unnamed)
{
    assert_false(check_result("{\"files\":[],\"truncated\":[\"files\"]}", 0, ""));
}

TEST(a_cut_stream_or_figure_drops_nothing)
{
    assert_true(check_result("{\"files\":[],\"truncated\":[\"figures\"]}", 2, ""));
    assert_true(check_result("{\"files\":[],\"truncated\":[\"stdout\"]}", 2, ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deleted_file_is_dropped),
        cmocka_unit_test(a_file_that_changed_and_did_not_come_is_dropped_alone),
        cmocka_unit_test(all_are_dropped_if_a_change_may_be_unnamed),
        cmocka_unit_test(a_cut_stream_or_figure_drops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
