/* Run from the top of the checkout. */
#include "guest/cgroup.h"
#include "tests/unit/support.h"

static void assert_counters(const char *root, uint64_t oom_kills, uint64_t cpu_us,
                            uint64_t held_bytes)
{
    struct cgroup cgroup = cgroup_open(root);
    /* Twice, since init keeps the files open. */
    for (int i = 0; i < 2; i++) {
        assert_int_equal(cgroup_oom_kills(&cgroup), oom_kills);
        assert_int_equal(cgroup_cpu_us(&cgroup), cpu_us);
        assert_int_equal(cgroup_held_bytes(&cgroup), held_bytes);
    }
    fd_release(&cgroup.memory_fd);
    fd_release(&cgroup.cpu_fd);
    fd_release(&cgroup.usage_fd);
    fd_release(&cgroup.stat_fd);
}

TEST(version_1_is_read)
{
    assert_counters("tests/unit/cgroup/v1", 3, 5000123456, 268435456);
}

TEST(version_2_is_read)
{
    assert_counters("tests/unit/cgroup/v2", 2, 6000123456, 536866816 - 12288);
}

TEST(missing_files_read_as_zero)
{
    assert_counters("tests/unit/cgroup/none", 0, 0, 0);
}

TEST(paging_is_read_only_when_memory_is_nearly_full)
{
    struct cgroup_paging paging = {0};

    assert_false(cgroup_read_if_full("tests/unit/cgroup/none", &paging));
    assert_false(cgroup_read_if_full("tests/unit/cgroup/v1", &paging));
    assert_true(cgroup_read_if_full("tests/unit/cgroup/v2", &paging));

    assert_int_equal(paging.cache_bytes, 12288);
    assert_int_equal(paging.major_faults, 77);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_is_read),
        cmocka_unit_test(version_2_is_read),
        cmocka_unit_test(missing_files_read_as_zero),
        cmocka_unit_test(paging_is_read_only_when_memory_is_nearly_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
