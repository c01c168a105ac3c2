#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/local_tree.h"
#include "tests/unit/support.h"

static bool makes_file(int top, const char *path)
{
    AUTO_LOCAL_FILE struct local_file file = {.folder = -1, .fd = -1};
    return local_file_begin(&file, top, path) && local_file_commit(&file, 0644);
}

TEST(no_name_leads_out_of_the_folder)
{
    char outer[] = "/tmp/sandq-test-XXXXXX";
    assert_non_null(mkdtemp(outer));
    AUTO_FD int outside = open(outer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    assert_true(local_tree_make_folder(outside, "top", 0700));
    AUTO_FD int top = openat(outside, "top", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    assert_true(local_tree_make_link(top, "up", ".."));
    char absolute[64];
    text_format(absolute, sizeof absolute, "%s/x", outer);
    const char *const paths[] = {"../x", "up/x", "./../x", "..", ".", "", "up/", absolute};

    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        assert_false(makes_file(top, paths[i]));
        assert_false(local_tree_make_folder(top, paths[i], 0700));
        assert_false(local_tree_make_link(top, paths[i], "target"));
    }

    assert_true(makes_file(top, "up"));
    assert_int_equal(unlinkat(top, "up", 0), 0);
    assert_int_equal(unlinkat(outside, "top", AT_REMOVEDIR), 0);
    assert_int_equal(rmdir(outer), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_name_leads_out_of_the_folder)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
