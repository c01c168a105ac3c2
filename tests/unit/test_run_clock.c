#include "guest/run_clock.h"
#include "tests/unit/support.h"

/* A stretch of a run, in which the program has that many threads that want a CPU. */
struct stretch {
    int64_t length_ms;
    unsigned threads;
    double cpus_given;
};

static struct run_clock follow(double cpus, const struct stretch *stretches)
{
    struct run_clock clock = run_clock_start(cpus, 0);
    int64_t now_us = 0;
    uint64_t cpu_us = 0;
    for (const struct stretch *stretch = stretches; stretch->length_ms; stretch++) {
        for (int64_t done_ms = 0; done_ms < stretch->length_ms; done_ms += 10) {
            now_us += 10000;
            cpu_us += (uint64_t)(10000 * stretch->cpus_given);
            run_clock_sample(&clock, now_us, stretch->threads, cpu_us);
        }
    }
    return clock;
}

#define FOLLOW(cpus, ...) follow((cpus), (const struct stretch[]){__VA_ARGS__, {0}})

TEST(an_idle_machine_adds_nothing)
{
    struct run_clock clock = FOLLOW(1, {1000, 1, 1.0});

    assert_int_equal(run_clock_deadline_us(&clock, 1500), 1500000);
}

TEST(the_clock_stands_while_others_have_the_cpu)
{
    struct run_clock clock = FOLLOW(1, {1000, 1, 0.25});

    assert_int_equal(run_clock_deadline_us(&clock, 1500), 2250000);
}

TEST(sleep_is_no_wait)
{
    assert_int_equal(FOLLOW(1, {1000, 0, 0}, {1000, 1, 0.5}).waited_us, 500000);
}

TEST(the_jobs_own_quota_and_threads_are_no_wait)
{
    assert_int_equal(FOLLOW(0.25, {1000, 1, 0.25}).waited_us, 0);
    assert_int_equal(FOLLOW(1, {1000, 8, 1.0}).waited_us, 0);
    assert_int_equal(FOLLOW(4, {1000, 1, 1.0}).waited_us, 0);
}

TEST(threads_that_get_half_their_cpus_wait_half_the_time)
{
    assert_int_equal(FOLLOW(2, {1000, 2, 1.0}).waited_us, 500000);
}

TEST(demand_follows_the_latest_samples)
{
    struct run_clock asleep = FOLLOW(2, {1000, 2, 2.0}, {50, 0, 0});
    struct run_clock awake = FOLLOW(2, {1000, 0, 0}, {50, 5, 2.0});

    assert_int_equal(run_clock_demand(&asleep), 0);
    assert_int_equal(run_clock_demand(&awake), 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_machine_adds_nothing),
        cmocka_unit_test(the_clock_stands_while_others_have_the_cpu),
        cmocka_unit_test(sleep_is_no_wait),
        cmocka_unit_test(the_jobs_own_quota_and_threads_are_no_wait),
        cmocka_unit_test(threads_that_get_half_their_cpus_wait_half_the_time),
        cmocka_unit_test(demand_follows_the_latest_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
