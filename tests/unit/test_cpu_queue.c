#include "sandbox/cpu_queue.h"
#include "tests/unit/support.h"

enum { CPUS = 2, CLAIMS = 5 };

static struct cpu_claim claims[CLAIMS];

static int set_up(void **state)
{
    *state = cpu_queue_create();
    for (int i = 0; i < CLAIMS; i++)
        claims[i] = (struct cpu_claim){.queue = *state};
    return 0;
}

static int tear_down(void **state)
{
    for (int i = 0; i < CLAIMS; i++)
        cpu_claim_end(&claims[i]);
    cpu_queue_free(*state);
    return 0;
}

static bool starts(int index, int64_t now_ms)
{
    return cpu_claim_try_start(&claims[index], CPUS, now_ms);
}

static bool arrives(int index, int64_t now_ms)
{
    cpu_claim_begin(&claims[index], 1.0, now_ms);
    return starts(index, now_ms);
}

TEST(runs_wait_for_a_cpu_in_order_of_arrival)
{
    assert_true(arrives(0, 0) && arrives(1, 0));
    assert_false(arrives(2, 1) || arrives(3, 2));

    cpu_claim_end(&claims[0]);

    assert_false(starts(3, 3));
    assert_true(starts(2, 3));
}

TEST(a_run_that_only_waits_does_not_count)
{
    assert_true(arrives(0, 0) && arrives(1, 0));

    cpu_claim_set_demand(&claims[0], 0);

    assert_true(arrives(2, 1));
}

TEST(small_quotas_share_a_cpu)
{
    for (int i = 0; i < CLAIMS; i++) {
        cpu_claim_begin(&claims[i], 0.5, 0);
        assert_int_equal(starts(i, 0), i < 4);
    }
}

TEST(a_long_run_stops_counting)
{
    assert_true(arrives(0, 0) && arrives(1, 0));

    assert_false(arrives(2, CPU_CLAIM_MS - 1));
    assert_true(starts(2, CPU_CLAIM_MS));
}

TEST(cases_share_a_slice_and_then_go_to_the_end)
{
    assert_true(arrives(0, 0) && arrives(1, 0));
    assert_false(arrives(2, 1));

    assert_true(arrives(0, CPU_SLICE_MS - 1));
    assert_false(arrives(0, CPU_SLICE_MS));
    assert_true(starts(2, CPU_SLICE_MS));
}

TEST(an_ordinary_run_never_waits_for_a_bulk_one)
{
    claims[0].bulk = claims[1].bulk = true;
    assert_true(arrives(0, 0) && arrives(1, 0));

    assert_true(arrives(2, 1));
}

TEST(a_bulk_run_yields_but_not_for_ever)
{
    claims[2].bulk = true;
    cpu_claim_begin(&claims[2], 1.0, 0);
    assert_true(arrives(0, 100) && arrives(1, 100));

    assert_false(starts(2, CPU_CLAIM_MS - 1));
    assert_true(starts(2, CPU_CLAIM_MS));
}

#define QUEUE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(runs_wait_for_a_cpu_in_order_of_arrival),
        QUEUE_TEST(a_run_that_only_waits_does_not_count),
        QUEUE_TEST(small_quotas_share_a_cpu),
        QUEUE_TEST(a_long_run_stops_counting),
        QUEUE_TEST(cases_share_a_slice_and_then_go_to_the_end),
        QUEUE_TEST(an_ordinary_run_never_waits_for_a_bulk_one),
        QUEUE_TEST(a_bulk_run_yields_but_not_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
