#include "daemon/schedule.h"
#include "tests/unit/inbox_support.h"

enum { LATEST_WAKE_MS = NOW_MS + 1000 };

static int64_t wake_ms;

static struct job_start start_at(int64_t now_ms)
{
    wake_ms = LATEST_WAKE_MS;
    return schedule_next_job(&inbox, count_at(now_ms), &wake_ms);
}

static struct inbox_item *next_at(int64_t now_ms)
{
    return start_at(now_ms).item;
}

TEST(jobs_run_in_order_of_arrival)
{
    struct inbox_item *first = add(LANE_JOBS, ITEM_QUEUED);
    struct inbox_item *second = add(LANE_JOBS, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS), first);
    first->state = ITEM_RUNNING;
    assert_ptr_equal(next_at(NOW_MS), second);
}

static struct inbox_item *add_step(enum op op, enum inbox_item_state state)
{
    struct inbox_item *item = add(LANE_JOBS, state);
    item->is_step = true;
    item->is_side_step = op_is_side_step(op);
    item->op = op;
    return item;
}

TEST(a_step_waits_for_an_earlier_one_on_whose_files_it_may_depend)
{
    static const struct {
        enum op earlier, later;
        bool waits;
    } rows[] = {
        {OP_WRITE, OP_TURN, true},  {OP_WRITE, OP_READ, true},
        {OP_WRITE, OP_CLOSE, true}, {OP_MOVE, OP_PROCESS_START, true},
        {OP_READ, OP_REMOVE, true}, {OP_OPEN, OP_WRITE, true},
        {OP_READ, OP_LIST, false},  {OP_REMOVE, OP_PROCESS_KILL, false},
        {OP_TURN, OP_WRITE, false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        set_up(NULL);
        add_step(rows[i].earlier, ITEM_RUNNING);
        struct inbox_item *later = add_step(rows[i].later, ITEM_QUEUED);

        assert_ptr_equal(next_at(NOW_MS), rows[i].waits ? NULL : later);
    }
}

TEST(no_step_waits_for_another_sessions_or_for_one_that_waits_itself)
{
    add_step(OP_WRITE, ITEM_RUNNING)->session_hash = 1;
    add_waiting(HEAVY)->op = OP_WRITE;
    storage[stored - 1].is_step = true;
    struct inbox_item *forwarded = add_step(OP_WRITE, ITEM_QUEUED);
    forwarded->forward.sent = true;
    forwarded->not_before_ms = LATEST_WAKE_MS;
    add_step(OP_WRITE, ITEM_REPLYING);
    struct inbox_item *later = add_step(OP_READ, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS), later);
}

TEST(only_a_queued_job_gets_a_slot)
{
    add(LANE_CONTROL, ITEM_QUEUED);
    add(LANE_JOBS, ITEM_RUNNING);
    add(LANE_JOBS, ITEM_REPLYING);
    add(LANE_JOBS, ITEM_DONE);

    assert_null(next_at(NOW_MS));
}

TEST(an_ordinary_job_passes_a_bulk_one_but_not_for_ever)
{
    struct inbox_item *bulk = add(LANE_BULK, ITEM_QUEUED);
    struct inbox_item *ordinary = add(LANE_JOBS, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS + BULK_MAX_WAIT_MS), ordinary);
    assert_ptr_equal(next_at(NOW_MS + BULK_MAX_WAIT_MS + 1), bulk);
}

TEST(bulk_jobs_run_in_order_when_no_ordinary_one_is_queued)
{
    struct inbox_item *first = add(LANE_BULK, ITEM_QUEUED);
    add(LANE_BULK, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS), first);
}

TEST(a_bulk_job_never_takes_a_reserved_slot)
{
    struct inbox_item *running = add(LANE_BULK, ITEM_RUNNING);
    add(LANE_BULK, ITEM_RUNNING);
    struct inbox_item *bulk = add(LANE_BULK, ITEM_QUEUED);

    assert_null(next_at(NOW_MS + BULK_MAX_WAIT_MS + 1));
    running->state = ITEM_REPLYING;
    assert_ptr_equal(next_at(NOW_MS), bulk);
}

TEST(ordinary_jobs_do_not_count_against_the_bulk_slots)
{
    add(LANE_JOBS, ITEM_RUNNING);
    add(LANE_JOBS, ITEM_RUNNING);
    struct inbox_item *bulk = add(LANE_BULK, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS), bulk);
}

TEST(jobs_that_came_back_often_run_one_at_a_time)
{
    struct inbox_item *running = add(LANE_JOBS, ITEM_RUNNING);
    struct inbox_item *suspect = add(LANE_JOBS, ITEM_QUEUED);
    struct inbox_item *other = add(LANE_JOBS, ITEM_QUEUED);
    running->delivery.redeliveries = SUSPECT_REDELIVERIES;
    suspect->delivery.redeliveries = SUSPECT_REDELIVERIES;
    other->delivery.redeliveries = SUSPECT_REDELIVERIES - 1;

    assert_ptr_equal(next_at(NOW_MS), other);
    running->state = ITEM_REPLYING;
    assert_ptr_equal(next_at(NOW_MS), suspect);
}

TEST(a_delayed_job_is_passed_until_its_time)
{
    struct inbox_item *delayed = add(LANE_JOBS, ITEM_QUEUED);
    struct inbox_item *later = add(LANE_JOBS, ITEM_QUEUED);
    delayed->not_before_ms = NOW_MS + 1;

    assert_ptr_equal(next_at(NOW_MS), later);
    assert_ptr_equal(next_at(NOW_MS + 1), delayed);
}

TEST(an_idle_slot_wakes_for_the_earliest_delayed_job)
{
    add(LANE_JOBS, ITEM_QUEUED)->not_before_ms = NOW_MS + 70;
    add(LANE_BULK, ITEM_QUEUED)->not_before_ms = NOW_MS + 30;
    add(LANE_JOBS, ITEM_QUEUED)->not_before_ms = NOW_MS + 90;

    assert_null(next_at(NOW_MS));
    assert_int_equal(wake_ms, NOW_MS + 30);
}

TEST(a_free_slot_goes_to_the_tenant_that_has_least_running)
{
    add_for(HEAVY, ITEM_RUNNING);
    add_for(HEAVY, ITEM_QUEUED);
    struct inbox_item *light = add_for(LIGHT, ITEM_QUEUED);

    struct job_start start = start_at(NOW_MS);

    assert_ptr_equal(start.item, light);
    assert_false(start.spare_slot);
}

TEST(a_lone_tenant_gets_every_slot_and_no_spare)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS - 1);
    struct inbox_item *last = add_for(HEAVY, ITEM_QUEUED);
    assert_ptr_equal(next_at(NOW_MS), last);
    assert_false(start_at(NOW_MS).spare_cpu);

    add_for(HEAVY, ITEM_RUNNING);

    assert_null(next_at(NOW_MS));
}

TEST(a_tenant_with_nothing_running_gets_one_spare_slot)
{
    config.spare_slots = 2;
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    struct inbox_item *first = add_for(LIGHT, ITEM_QUEUED);
    add_for(LIGHT, ITEM_QUEUED);

    struct job_start start = start_at(NOW_MS);

    assert_ptr_equal(start.item, first);
    assert_true(start.spare_slot && start.with_slot && start.spare_cpu);
    first->state = ITEM_RUNNING;
    first->started = first->has_slot = true;
    assert_null(next_at(NOW_MS));
}

TEST(the_spare_slots_are_bounded)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(LIGHT, ITEM_RUNNING);
    add_for(THIRD, ITEM_QUEUED);

    assert_null(next_at(NOW_MS));
}

TEST(no_spare_is_used_while_slots_keep_becoming_free)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    struct inbox_item *light = add_for(LIGHT, ITEM_QUEUED);
    inbox.turnover_ms = NOW_MS;

    assert_null(next_at(NOW_MS));
    assert_int_equal(wake_ms, NOW_MS + SPARE_AFTER_MS);
    assert_ptr_equal(next_at(NOW_MS + SPARE_AFTER_MS), light);
}

TEST(a_tenant_with_nothing_running_passes_a_busy_one_for_the_cpus_too)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS - 1);
    add_for(LIGHT, ITEM_QUEUED);

    struct job_start start = start_at(NOW_MS);

    assert_true(start.spare_cpu);
    assert_false(start.spare_slot);
}

TEST(a_waiting_duplicate_costs_its_tenant_the_spare_slot)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_waiting(LIGHT);
    add_for(LIGHT, ITEM_QUEUED);

    assert_null(next_at(NOW_MS));
}

TEST(too_many_waiting_jobs_hold_back_only_their_own_tenant)
{
    for (int i = 0; i < SLOTS + MAX_WAITING; i++)
        add_waiting(HEAVY);
    add_for(HEAVY, ITEM_QUEUED);
    assert_null(next_at(NOW_MS));

    struct inbox_item *light = add_for(LIGHT, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS), light);
}

TEST(the_last_slot_is_kept_for_a_tenants_older_jobs_in_the_overflow)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS - 1);
    add_for(HEAVY, ITEM_QUEUED);
    inbox.overflow[HEAVY] =
        (struct overflow_queue){.depth = 1, .served_ms = NOW_MS + 1, .tenant_hash = HEAVY};
    assert_null(next_at(NOW_MS));

    struct inbox_item *fetched = add_fetched(HEAVY);

    assert_ptr_equal(next_at(NOW_MS), fetched);
}

TEST(a_tenant_that_has_less_passes_anothers_overflow)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS - 1);
    inbox.overflow[HEAVY].depth = 1000;
    struct inbox_item *light = add_for(LIGHT, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS), light);
    assert_false(start_at(NOW_MS).spare_slot);
}

TEST(with_a_distant_database_jobs_are_claimed_before_they_have_a_slot)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    struct inbox_item *job = add_for(HEAVY, ITEM_QUEUED);
    answer_lately(20);
    inbox.round_trip_us = 500;
    assert_null(next_at(NOW_MS));

    inbox.round_trip_us = 10000;

    assert_ptr_equal(next_at(NOW_MS), job);
    assert_false(start_at(NOW_MS).with_slot);
    assert_false(schedule_has_slot_for(&inbox, count_at(NOW_MS), job));
}

TEST(a_step_and_a_claimed_job_wait_for_a_slot_however_distant_the_database)
{
    struct inbox_item *running = add_several(HEAVY, ITEM_RUNNING, SLOTS);
    struct inbox_item *claimed = add_for(HEAVY, ITEM_QUEUED);
    claimed->started = claimed->awaits_slot = true;
    add_for(HEAVY, ITEM_QUEUED)->is_step = true;
    answer_lately(20);
    inbox.round_trip_us = 10000;
    assert_null(next_at(NOW_MS));

    running->has_slot = false;

    assert_ptr_equal(next_at(NOW_MS), claimed);
    assert_true(start_at(NOW_MS).with_slot);
}

TEST(the_overlap_ends_when_jobs_stop_ending)
{
    answer_lately(1000);
    inbox.round_trip_us = 10000;

    assert_int_equal(count_at(NOW_MS)->overlap, pace_max_overlap(SLOTS));
    assert_int_equal(count_at(NOW_MS + 2 * PACE_PERIOD_MS)->overlap, 0);
}

TEST(one_slow_claim_does_not_count_as_a_distance)
{
    assert_in_range(pace_next_round_trip_us(500, 5000000), 500, 510);
    assert_int_equal(pace_next_round_trip_us(10000, 500), 500);
}

static const struct requeue_conditions paused = {.connection = CONNECTION};
static const struct requeue_conditions draining = {.connection = CONNECTION, .draining = true};
static const struct requeue_conditions reconnected = {.connection = CONNECTION + 1,
                                                      .consuming = true};

TEST(a_drain_gives_back_only_the_jobs_that_have_not_started)
{
    assert_true(schedule_should_give_back(add(LANE_JOBS, ITEM_QUEUED), &draining));
    assert_true(schedule_should_give_back(add(LANE_BULK, ITEM_QUEUED), &draining));
    assert_false(schedule_should_give_back(add(LANE_JOBS, ITEM_RUNNING), &draining));
    assert_false(schedule_should_give_back(add(LANE_JOBS, ITEM_REPLYING), &draining));
}

TEST(jobs_stay_through_a_short_outage_but_not_a_long_one)
{
    const struct inbox_item *job = add(LANE_JOBS, ITEM_QUEUED);
    struct requeue_conditions outage = paused;

    outage.outage_ms = SHORT_OUTAGE_MS;
    assert_false(schedule_should_give_back(job, &outage));
    outage.outage_ms++;
    assert_true(schedule_should_give_back(job, &outage));
}

TEST(no_job_goes_back_while_a_consumer_would_take_it_again)
{
    struct requeue_conditions conditions = draining;
    conditions.outage_ms = SHORT_OUTAGE_MS + 1;
    conditions.consuming = true;

    assert_false(schedule_should_give_back(add(LANE_JOBS, ITEM_QUEUED), &conditions));
}

TEST(a_job_of_a_lost_connection_is_given_up_unless_it_runs)
{
    assert_true(schedule_should_give_back(add(LANE_JOBS, ITEM_QUEUED), &reconnected));
    assert_false(schedule_should_give_back(add(LANE_JOBS, ITEM_RUNNING), &reconnected));
}

TEST(a_cancel_request_is_kept_until_the_drain)
{
    const struct inbox_item *request = add(LANE_CONTROL, ITEM_QUEUED);
    struct requeue_conditions outage = paused;
    outage.outage_ms = SHORT_OUTAGE_MS + 1;

    assert_false(schedule_should_give_back(request, &reconnected));
    assert_false(schedule_should_give_back(request, &outage));
    assert_true(schedule_should_give_back(request, &draining));
}

TEST(only_a_bulk_job_that_was_taken_ahead_goes_back_for_waiting_long)
{
    struct inbox_item *job = add(LANE_BULK, ITEM_QUEUED);
    struct requeue_conditions later = {
        .connection = CONNECTION, .consuming = true, .now_ms = NOW_MS + BULK_MAX_HOLD_MS + 1};
    assert_false(schedule_should_give_back(job, &later));

    job->taken_ahead = true;

    assert_true(schedule_should_give_back(job, &later));
    later.now_ms--;
    assert_false(schedule_should_give_back(job, &later));
}

#define SCHEDULE_TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCHEDULE_TEST(jobs_run_in_order_of_arrival),
        SCHEDULE_TEST(a_step_waits_for_an_earlier_one_on_whose_files_it_may_depend),
        SCHEDULE_TEST(no_step_waits_for_another_sessions_or_for_one_that_waits_itself),
        SCHEDULE_TEST(only_a_queued_job_gets_a_slot),
        SCHEDULE_TEST(an_ordinary_job_passes_a_bulk_one_but_not_for_ever),
        SCHEDULE_TEST(bulk_jobs_run_in_order_when_no_ordinary_one_is_queued),
        SCHEDULE_TEST(a_bulk_job_never_takes_a_reserved_slot),
        SCHEDULE_TEST(ordinary_jobs_do_not_count_against_the_bulk_slots),
        SCHEDULE_TEST(jobs_that_came_back_often_run_one_at_a_time),
        SCHEDULE_TEST(a_delayed_job_is_passed_until_its_time),
        SCHEDULE_TEST(an_idle_slot_wakes_for_the_earliest_delayed_job),
        SCHEDULE_TEST(a_free_slot_goes_to_the_tenant_that_has_least_running),
        SCHEDULE_TEST(a_lone_tenant_gets_every_slot_and_no_spare),
        SCHEDULE_TEST(a_tenant_with_nothing_running_gets_one_spare_slot),
        SCHEDULE_TEST(the_spare_slots_are_bounded),
        SCHEDULE_TEST(no_spare_is_used_while_slots_keep_becoming_free),
        SCHEDULE_TEST(a_tenant_with_nothing_running_passes_a_busy_one_for_the_cpus_too),
        SCHEDULE_TEST(a_waiting_duplicate_costs_its_tenant_the_spare_slot),
        SCHEDULE_TEST(too_many_waiting_jobs_hold_back_only_their_own_tenant),
        SCHEDULE_TEST(the_last_slot_is_kept_for_a_tenants_older_jobs_in_the_overflow),
        SCHEDULE_TEST(a_tenant_that_has_less_passes_anothers_overflow),
        SCHEDULE_TEST(with_a_distant_database_jobs_are_claimed_before_they_have_a_slot),
        SCHEDULE_TEST(a_step_and_a_claimed_job_wait_for_a_slot_however_distant_the_database),
        SCHEDULE_TEST(the_overlap_ends_when_jobs_stop_ending),
        SCHEDULE_TEST(one_slow_claim_does_not_count_as_a_distance),
        SCHEDULE_TEST(a_drain_gives_back_only_the_jobs_that_have_not_started),
        SCHEDULE_TEST(jobs_stay_through_a_short_outage_but_not_a_long_one),
        SCHEDULE_TEST(no_job_goes_back_while_a_consumer_would_take_it_again),
        SCHEDULE_TEST(a_job_of_a_lost_connection_is_given_up_unless_it_runs),
        SCHEDULE_TEST(a_cancel_request_is_kept_until_the_drain),
        SCHEDULE_TEST(only_a_bulk_job_that_was_taken_ahead_goes_back_for_waiting_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
