#include "daemon/schedule.h"
#include "tests/unit/support.h"

enum { NOW_MS = 50000, LATEST_WAKE_MS = NOW_MS + 1000, CONNECTION = 3 };

/* Bulk jobs may use two of the slots. */
static const struct worker_config config = {.concurrency = 3, .reserved_slots = 1};

static struct inbox_item storage[8];
static size_t count;
static struct inbox_items items;
static int64_t wake_ms;

static int set_up(void **state)
{
    (void)state;
    count = 0;
    TAILQ_INIT(&items);
    return 0;
}

static struct inbox_item *add(enum lane lane, enum inbox_item_state state)
{
    struct inbox_item *item = &storage[count++];
    *item = (struct inbox_item){
        .lane = lane, .state = state, .connection = CONNECTION, .arrived_ms = NOW_MS};
    TAILQ_INSERT_TAIL(&items, item, link);
    return item;
}

static struct inbox_item *next_at(int64_t now_ms)
{
    wake_ms = LATEST_WAKE_MS;
    return schedule_next_job(&items, &config, now_ms, &wake_ms);
}

TEST(jobs_run_in_order_of_arrival)
{
    struct inbox_item *first = add(LANE_JOBS, ITEM_QUEUED);
    struct inbox_item *second = add(LANE_JOBS, ITEM_QUEUED);

    assert_ptr_equal(next_at(NOW_MS), first);
    first->state = ITEM_RUNNING;
    assert_ptr_equal(next_at(NOW_MS), second);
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

#define SCHEDULE_TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCHEDULE_TEST(jobs_run_in_order_of_arrival),
        SCHEDULE_TEST(only_a_queued_job_gets_a_slot),
        SCHEDULE_TEST(an_ordinary_job_passes_a_bulk_one_but_not_for_ever),
        SCHEDULE_TEST(bulk_jobs_run_in_order_when_no_ordinary_one_is_queued),
        SCHEDULE_TEST(a_bulk_job_never_takes_a_reserved_slot),
        SCHEDULE_TEST(ordinary_jobs_do_not_count_against_the_bulk_slots),
        SCHEDULE_TEST(jobs_that_came_back_often_run_one_at_a_time),
        SCHEDULE_TEST(a_delayed_job_is_passed_until_its_time),
        SCHEDULE_TEST(an_idle_slot_wakes_for_the_earliest_delayed_job),
        SCHEDULE_TEST(a_drain_gives_back_only_the_jobs_that_have_not_started),
        SCHEDULE_TEST(jobs_stay_through_a_short_outage_but_not_a_long_one),
        SCHEDULE_TEST(no_job_goes_back_while_a_consumer_would_take_it_again),
        SCHEDULE_TEST(a_job_of_a_lost_connection_is_given_up_unless_it_runs),
        SCHEDULE_TEST(a_cancel_request_is_kept_until_the_drain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
