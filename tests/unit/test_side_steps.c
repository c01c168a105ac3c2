#include "daemon/overflow_decisions.h"
#include "daemon/side_steps.h"
#include "tests/unit/inbox_support.h"

static struct inbox_item *add_side_step(enum tenant_number tenant, enum inbox_item_state state)
{
    struct inbox_item *item = add_for(tenant, state);
    item->is_step = item->is_side_step = true;
    item->has_slot = false;
    return item;
}

static struct inbox_item *add_read(enum tenant_number tenant)
{
    struct inbox_item *item = add_side_step(tenant, ITEM_QUEUED);
    item->is_waiting_read = true;
    return item;
}

static void make_wait(struct inbox_item *item)
{
    item->started = item->waits = true;
    item->not_before_ms = (int64_t)2 * NOW_MS;
}

static struct job_start next(void)
{
    return schedule_next_job(&inbox, count_at(NOW_MS), &(int64_t){INT64_MAX});
}

static size_t count_moves(int64_t now_ms)
{
    struct overflow_plan plan = {0};
    overflow_plan_moves(&inbox, count_at(now_ms), CONNECTION, &plan);
    return plan.move_count;
}

TEST(a_side_step_passes_full_slots_and_its_tenants_backlog)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    for (int i = 0; i < SLOTS + MAX_WAITING; i++)
        add_waiting(HEAVY);
    inbox.overflow[HEAVY] = (struct overflow_queue){.depth = 100, .tenant_hash = HEAVY};
    struct inbox_item *step = add_side_step(HEAVY, ITEM_QUEUED);

    assert_ptr_equal(next().item, step);
    assert_false(next().with_slot);
    assert_int_equal(count_moves(NOW_MS + MAX_HOLD_MS), 0);
}

TEST(side_steps_leave_the_slots_to_jobs)
{
    for (int i = 0; i < SLOTS; i++)
        add_side_step(HEAVY, ITEM_RUNNING);
    struct inbox_item *job = add_for(HEAVY, ITEM_QUEUED);

    assert_ptr_equal(next().item, job);
    assert_false(next().spare_slot);
}

TEST(a_tenant_runs_only_its_share_of_side_steps)
{
    for (uint32_t i = 0; i < side_steps_max_running(&config) / 2; i++)
        add_side_step(HEAVY, ITEM_RUNNING);
    add_side_step(HEAVY, ITEM_QUEUED);
    assert_null(next().item);
    assert_int_equal(count_moves(NOW_MS + MAX_HOLD_MS - 1), 0);
    assert_int_equal(count_moves(NOW_MS + MAX_HOLD_MS), 1);

    struct inbox_item *other = add_side_step(LIGHT, ITEM_QUEUED);
    assert_ptr_equal(next().item, other);
}

TEST(a_read_past_its_tenants_share_is_refused_and_anothers_is_not)
{
    config.max_waiting_reads = 4;
    make_wait(add_read(HEAVY));
    make_wait(add_read(HEAVY));
    struct inbox_item *third = add_read(HEAVY);
    assert_true(next().has_no_room_to_wait);

    third->state = ITEM_DONE;
    struct inbox_item *other = add_read(LIGHT);
    assert_ptr_equal(next().item, other);
    assert_false(next().has_no_room_to_wait);
}

TEST(a_tenant_whose_side_steps_pile_up_makes_way_for_others)
{
    for (uint32_t i = 0; i < MAX_WAITING + side_steps_max_running(&config); i++)
        make_wait(add_side_step(HEAVY, ITEM_QUEUED));
    add_side_step(HEAVY, ITEM_QUEUED);
    assert_null(next().item);
    assert_int_equal(count_moves(NOW_MS + MOVE_AFTER_MS), 1);

    struct inbox_item *other = add_side_step(LIGHT, ITEM_QUEUED);
    assert_ptr_equal(next().item, other);
}

#define SIDE_TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIDE_TEST(a_side_step_passes_full_slots_and_its_tenants_backlog),
        SIDE_TEST(side_steps_leave_the_slots_to_jobs),
        SIDE_TEST(a_tenant_runs_only_its_share_of_side_steps),
        SIDE_TEST(a_read_past_its_tenants_share_is_refused_and_anothers_is_not),
        SIDE_TEST(a_tenant_whose_side_steps_pile_up_makes_way_for_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
