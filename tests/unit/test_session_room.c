#include "session/room.h"
#include "tests/unit/support.h"

/* A tenant may have 8 sessions and 800 MB. */
static struct session_load load_of(struct session_totals tenant, struct session_totals others)
{
    return (struct session_load){
        .max_count = 10,
        .max_mb = 1000,
        .tenant_percent = 80,
        .tenant = tenant,
        .worker = {.count = tenant.count + others.count,
                   .idle_mb = tenant.idle_mb + others.idle_mb,
                   .charged_mb = tenant.charged_mb + others.charged_mb,
                   .step_mb = MAX(tenant.step_mb, others.step_mb)},
    };
}

static struct session_totals idle(uint32_t count, uint64_t mb)
{
    return (struct session_totals){.count = count, .idle_mb = mb, .charged_mb = mb};
}

static void assert_open_refused(struct session_load load, uint32_t limit_mb, const char *cause)
{
    struct error why = {0};
    assert_int_equal(room_to_open(&load, limit_mb, &why), ROOM_NONE);
    assert_contains(why.message, cause);
}

static enum room open_in(struct session_load load, uint32_t limit_mb)
{
    return room_to_open(&load, limit_mb, &(struct error){0});
}

static enum room grow_in(struct session_load load, uint32_t mb)
{
    return room_to_grow(&load, mb, &(struct error){0});
}

TEST(a_tenant_gets_its_percentage_of_the_sessions_and_others_the_rest)
{
    assert_int_equal(open_in(load_of(idle(7, 0), idle(0, 0)), 100), ROOM_FREE);
    assert_open_refused(load_of(idle(8, 0), idle(0, 0)), 100, "sessions.tenant_percent");
    assert_int_equal(open_in(load_of(idle(1, 0), idle(8, 0)), 100), ROOM_FREE);
    assert_open_refused(load_of(idle(2, 0), idle(8, 0)), 100, "max_sessions");
}

TEST(a_worker_with_one_session_still_gives_it_out)
{
    struct session_load load = load_of(idle(0, 0), idle(0, 0));
    load.max_count = 1;
    assert_int_equal(open_in(load, 100), ROOM_FREE);
    load.max_count = 0;
    assert_open_refused(load, 100, "max_sessions");
}

TEST(a_limit_above_the_tenants_memory_is_named_as_the_cause)
{
    assert_int_equal(open_in(load_of(idle(0, 0), idle(0, 0)), 800), ROOM_FREE);
    assert_open_refused(load_of(idle(0, 0), idle(0, 0)), 801, "limits.memory_mb");
}

TEST(only_a_tenants_first_session_may_take_the_room_for_growth)
{
    assert_int_equal(open_in(load_of(idle(1, 500), idle(0, 0)), 200), ROOM_FREE);
    assert_open_refused(load_of(idle(1, 501), idle(0, 0)), 200, "the tenant's other sessions");
    assert_open_refused(load_of(idle(1, 1), idle(1, 700)), 200, "a worker has for sessions");
    assert_int_equal(open_in(load_of(idle(0, 0), idle(1, 800)), 200), ROOM_FREE);
    assert_open_refused(load_of(idle(0, 0), idle(2, 801)), 200, "a worker has for sessions");
}

TEST(an_open_leaves_room_for_a_step_of_the_largest_session)
{
    struct session_totals large = idle(3, 244);
    large.step_mb = 700;
    assert_int_equal(open_in(load_of(idle(0, 0), large), 100), ROOM_FREE);
    large.idle_mb++;
    assert_open_refused(load_of(idle(0, 0), large), 100, "a worker has for sessions");
}

TEST(two_sessions_may_each_need_most_of_the_memory_for_a_step)
{
    struct session_totals first = idle(1, 50);
    first.step_mb = 550;
    assert_int_equal(open_in(load_of(first, idle(0, 0)), 600), ROOM_FREE);
}

TEST(a_tenant_leaves_enough_memory_for_a_usual_session_if_two_fit)
{
    struct session_load load = load_of(idle(0, 0), idle(0, 0));
    load.usual_mb = 300;
    assert_int_equal(grow_in(load, 700), ROOM_FREE);
    assert_int_equal(grow_in(load, 701), ROOM_NONE);
    load.usual_mb = 501;
    assert_int_equal(grow_in(load, 800), ROOM_FREE);
}

TEST(a_step_waits_for_running_steps_but_not_for_idle_sessions)
{
    struct session_totals running = {.count = 1, .idle_mb = 40, .charged_mb = 700};

    assert_int_equal(grow_in(load_of(idle(1, 600), idle(1, 200)), 200), ROOM_FREE);
    assert_int_equal(grow_in(load_of(running, idle(0, 0)), 200), ROOM_SOON);
    assert_int_equal(grow_in(load_of(idle(0, 0), running), 400), ROOM_SOON);
    assert_int_equal(open_in(load_of(running, idle(0, 0)), 200), ROOM_SOON);
    assert_int_equal(grow_in(load_of(idle(1, 601), idle(0, 0)), 200), ROOM_NONE);
    assert_int_equal(grow_in(load_of(idle(0, 0), idle(2, 801)), 200), ROOM_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tenant_gets_its_percentage_of_the_sessions_and_others_the_rest),
        cmocka_unit_test(a_worker_with_one_session_still_gives_it_out),
        cmocka_unit_test(a_limit_above_the_tenants_memory_is_named_as_the_cause),
        cmocka_unit_test(only_a_tenants_first_session_may_take_the_room_for_growth),
        cmocka_unit_test(an_open_leaves_room_for_a_step_of_the_largest_session),
        cmocka_unit_test(two_sessions_may_each_need_most_of_the_memory_for_a_step),
        cmocka_unit_test(a_tenant_leaves_enough_memory_for_a_usual_session_if_two_fit),
        cmocka_unit_test(a_step_waits_for_running_steps_but_not_for_idle_sessions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
