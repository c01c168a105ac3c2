#include "sandbox/cpu_queue.h"
#include "tests/unit/support.h"

enum { CPUS = 2, RESERVATIONS = 5 };

static struct cpu_reservation reservations[RESERVATIONS];

static int set_up(void **state)
{
    *state = cpu_queue_create();
    for (int i = 0; i < RESERVATIONS; i++)
        reservations[i] = (struct cpu_reservation){.queue = *state};
    return 0;
}

static int tear_down(void **state)
{
    for (int i = 0; i < RESERVATIONS; i++)
        cpu_reservation_end(&reservations[i]);
    cpu_queue_free(*state);
    return 0;
}

static bool starts(int index, int64_t now_ms)
{
    return cpu_reservation_try_start(&reservations[index], CPUS, now_ms);
}

static bool arrives(int index, int64_t now_ms)
{
    cpu_reservation_begin(&reservations[index], 1.0, now_ms);
    return starts(index, now_ms);
}

TEST(runs_wait_for_a_cpu_in_order_of_arrival)
{
    assert_true(arrives(0, 0) && arrives(1, 0));
    assert_false(arrives(2, 1) || arrives(3, 2));

    cpu_reservation_end(&reservations[0]);

    assert_false(starts(3, 3));
    assert_true(starts(2, 3));
}

TEST(a_run_that_only_waits_does_not_count)
{
    assert_true(arrives(0, 0) && arrives(1, 0));

    cpu_reservation_set_demand(&reservations[0], 0);

    assert_true(arrives(2, 1));
}

TEST(small_quotas_share_a_cpu)
{
    for (int i = 0; i < RESERVATIONS; i++) {
        cpu_reservation_begin(&reservations[i], 0.5, 0);
        assert_int_equal(starts(i, 0), i < 4);
    }
}

TEST(a_long_run_stops_counting)
{
    assert_true(arrives(0, 0) && arrives(1, 0));

    assert_false(arrives(2, CPU_RESERVATION_MS - 1));
    assert_true(starts(2, CPU_RESERVATION_MS));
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
    reservations[0].priority = reservations[1].priority = CPU_BULK;
    assert_true(arrives(0, 0) && arrives(1, 0));

    assert_true(arrives(2, 1));
}

TEST(a_bulk_run_yields_but_not_for_ever)
{
    reservations[2].priority = CPU_BULK;
    cpu_reservation_begin(&reservations[2], 1.0, 0);
    assert_true(arrives(0, 100) && arrives(1, 100));

    assert_false(starts(2, CPU_RESERVATION_MS - 1));
    assert_true(starts(2, CPU_RESERVATION_MS));
}

TEST(spare_runs_wait_only_for_each_other)
{
    assert_true(arrives(0, 0) && arrives(1, 0));
    for (int i = 2; i < RESERVATIONS; i++)
        reservations[i].priority = CPU_SPARE;

    assert_true(arrives(2, 1) && arrives(3, 1));
    assert_false(arrives(4, 1));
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
        QUEUE_TEST(spare_runs_wait_only_for_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
