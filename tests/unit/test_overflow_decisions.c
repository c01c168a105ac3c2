#include "daemon/overflow_decisions.h"
#include "tests/unit/inbox_support.h"

enum { LATER_MS = NOW_MS + MOVE_AFTER_MS, QUICK = 20 };

static struct overflow_plan plan_at(int64_t now_ms)
{
    struct overflow_plan plan = {0};
    overflow_plan_moves(&inbox, count_at(now_ms), CONNECTION, &plan);
    overflow_plan_fetch(&inbox, count_at(now_ms), &plan);
    return plan;
}

TEST(jobs_past_the_share_move_in_order_after_a_moment)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    struct inbox_item *first = add_for(HEAVY, ITEM_QUEUED);
    struct inbox_item *second = add_for(HEAVY, ITEM_QUEUED);
    assert_int_equal(plan_at(LATER_MS - 1).move_count, 0);
    assert_true(plan_at(LATER_MS - 1).holds_backlog);

    struct overflow_plan plan = plan_at(LATER_MS);

    assert_int_equal(plan.move_count, 2);
    assert_ptr_equal(plan.moves[0], first);
    assert_ptr_equal(plan.moves[1], second);
}

TEST(a_job_follows_its_tenants_backlog_at_once)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(HEAVY, ITEM_QUEUED);
    inbox.overflow[HEAVY].depth = 1;

    assert_int_equal(plan_at(NOW_MS).move_count, 1);
}

TEST(nothing_moves_while_a_slot_is_free_for_it)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS - 1);
    add_for(HEAVY, ITEM_QUEUED);

    assert_int_equal(plan_at(NOW_MS + MAX_HOLD_MS).move_count, 0);
}

TEST(a_job_within_its_share_stays_but_not_for_ever)
{
    config.spare_slots = 0;
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(LIGHT, ITEM_QUEUED);
    struct inbox_item *past_share = add_for(LIGHT, ITEM_QUEUED);

    struct overflow_plan plan = plan_at(LATER_MS);

    assert_int_equal(plan.move_count, 1);
    assert_ptr_equal(plan.moves[0], past_share);
    assert_int_equal(plan_at(NOW_MS + MAX_HOLD_MS).move_count, 2);
}

TEST(a_lone_tenants_quick_jobs_are_not_moved)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(HEAVY, ITEM_QUEUED);
    answer_lately(QUICK);
    inbox.jobs_depth = 10000;

    assert_int_equal(plan_at(LATER_MS).move_count, 0);
}

TEST(a_lone_tenants_burst_gets_time_to_show_that_it_is_quick)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(HEAVY, ITEM_QUEUED);
    inbox.busy_since_ms = NOW_MS;

    assert_int_equal(plan_at(NOW_MS + RATE_KNOWN_AFTER_MS - 1).move_count, 0);
    assert_int_equal(plan_at(NOW_MS + RATE_KNOWN_AFTER_MS).move_count, 1);
}

TEST(among_several_tenants_quick_jobs_move_if_the_queue_is_long)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(HEAVY, ITEM_QUEUED);
    answer_lately(QUICK);
    inbox.shared_until_ms = NOW_MS + 1;
    inbox.jobs_depth = QUICK;
    assert_int_equal(plan_at(NOW_MS).move_count, 0);
    assert_true(plan_at(NOW_MS).needs_jobs_depth);

    inbox.jobs_depth++;

    assert_int_equal(plan_at(NOW_MS).move_count, 1);
}

TEST(jobs_behind_too_many_duplicates_move_though_slots_are_free)
{
    for (int i = 0; i < SLOTS + MAX_WAITING; i++)
        add_waiting(HEAVY);
    struct inbox_item *next = add_for(HEAVY, ITEM_QUEUED);

    struct overflow_plan plan = plan_at(LATER_MS);

    assert_int_equal(plan.move_count, 1);
    assert_ptr_equal(plan.moves[0], next);
}

TEST(what_cannot_be_copied_and_acknowledged_never_moves)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add(LANE_BULK, ITEM_QUEUED);
    add_waiting(HEAVY);
    add_for(HEAVY, ITEM_QUEUED)->from_peer = true;
    add_for(HEAVY, ITEM_QUEUED)->connection = CONNECTION - 1;
    add_for(HEAVY, ITEM_QUEUED)->message.size = 1;
    struct broker_message *message = &add_for(HEAVY, ITEM_QUEUED)->message;
    text_format(message->reply_to, sizeof message->reply_to, "amq.rabbitmq.reply-to");

    assert_int_equal(plan_at(NOW_MS + MAX_HOLD_MS).move_count, 0);
}

TEST(nothing_moves_after_a_refusal_or_without_lookahead)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(HEAVY, ITEM_QUEUED);
    inbox.moves_resume_ms = LATER_MS + 1;
    assert_int_equal(plan_at(LATER_MS).move_count, 0);
    assert_int_equal(plan_at(LATER_MS + 1).move_count, 1);

    config.lookahead = 0;

    assert_int_equal(plan_at(LATER_MS + 1).move_count, 0);
}

TEST(a_long_job_is_fetched_only_for_a_free_slot)
{
    struct inbox_item *running = add_several(HEAVY, ITEM_RUNNING, SLOTS);
    inbox.overflow[HEAVY].depth = inbox.overflow[LIGHT].depth = 10;
    assert_false(plan_at(NOW_MS).fetches);

    running->state = ITEM_REPLYING;

    assert_true(plan_at(NOW_MS).fetches);
    inbox.overflow[LIGHT].requested = 1;
    assert_false(plan_at(NOW_MS).fetches);
}

TEST(the_queue_whose_tenant_has_least_is_fetched_from)
{
    add_for(HEAVY, ITEM_RUNNING);
    inbox.overflow[HEAVY].depth = 1000;
    inbox.overflow[LIGHT] = (struct overflow_queue){.depth = 1, .served_ms = NOW_MS};
    assert_int_equal(plan_at(NOW_MS).fetch_from, LIGHT);

    inbox.overflow[THIRD] = (struct overflow_queue){.depth = 1, .served_ms = NOW_MS - 1};

    assert_int_equal(plan_at(NOW_MS).fetch_from, THIRD);
}

TEST(a_fetched_job_that_is_held_back_stops_only_its_own_queue)
{
    for (int i = 0; i < SLOTS + MAX_WAITING; i++)
        add_waiting(HEAVY);
    add_fetched(HEAVY);
    inbox.overflow[HEAVY].depth = 10;
    assert_false(plan_at(NOW_MS).fetches);

    inbox.overflow[LIGHT].depth = 10;

    assert_true(plan_at(NOW_MS).fetches);
    assert_int_equal(plan_at(NOW_MS).fetch_from, LIGHT);
}

TEST(quick_jobs_are_fetched_before_a_slot_is_free)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    inbox.overflow[HEAVY].depth = 10;
    make_quick(HEAVY);

    assert_true(plan_at(NOW_MS).fetches);
}

TEST(fetching_stops_while_replies_are_held_up)
{
    inbox.overflow[HEAVY].depth = 10;
    for (uint32_t i = 0; i < occupancy_max_fetched(&config); i++)
        add_fetched(HEAVY)->state = ITEM_REPLYING;

    assert_false(plan_at(NOW_MS).fetches);
}

TEST(long_jobs_are_not_fetched_ahead_beside_another_tenants_quick_ones)
{
    add_for(HEAVY, ITEM_RUNNING);
    add_several(LIGHT, ITEM_RUNNING, SLOTS - 1);
    inbox.overflow[HEAVY].depth = 10;
    make_quick(LIGHT);

    assert_false(plan_at(NOW_MS).fetches);
}

TEST(quick_jobs_leave_a_slot_to_long_ones_up_to_their_share)
{
    struct inbox_item *running = add_for(LIGHT, ITEM_RUNNING);
    add_for(LIGHT, ITEM_RUNNING);
    struct inbox_item *quick = add_fetched(LIGHT);
    inbox.overflow[LIGHT] = (struct overflow_queue){.requested = 1, .served_ms = NOW_MS};
    inbox.overflow[HEAVY].depth = 10;
    make_quick(LIGHT);
    assert_false(schedule_may_start(&inbox, count_at(NOW_MS), quick));
    assert_true(plan_at(NOW_MS).fetches);
    assert_int_equal(plan_at(NOW_MS).fetch_from, HEAVY);

    running->state = ITEM_REPLYING;
    TAILQ_NEXT(running, link)->state = ITEM_REPLYING;
    add_several(HEAVY, ITEM_RUNNING, SLOTS - 1);

    assert_true(schedule_may_start(&inbox, count_at(NOW_MS), quick));
    assert_false(plan_at(NOW_MS).fetches);
}

TEST(a_job_older_than_its_backlog_moves_only_once_that_is_gone)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_for(HEAVY, ITEM_QUEUED)->overtaken = true;
    add_fetched(HEAVY);
    inbox.overflow[HEAVY] = (struct overflow_queue){.depth = 10, .tenant_hash = HEAVY};
    assert_int_equal(plan_at(NOW_MS + MAX_HOLD_MS).move_count, 0);

    inbox.overflow[HEAVY].depth = 0;

    assert_int_equal(plan_at(NOW_MS + MAX_HOLD_MS).move_count, 2);
}

TEST(a_job_gives_up_its_place_well_before_its_delivery_times_out)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_fetched(HEAVY);
    inbox.overflow[HEAVY].depth = 10;

    assert_int_equal(plan_at(NOW_MS + (int64_t)config.delivery_timeout_s * 500).move_count, 1);
}

TEST(a_kept_job_starts_before_the_newer_ones_that_were_moved)
{
    add_several(HEAVY, ITEM_RUNNING, SLOTS - 1);
    struct inbox_item *kept = add_for(LIGHT, ITEM_QUEUED);
    kept->overtaken = true;
    inbox.overflow[LIGHT] = (struct overflow_queue){.depth = 10, .tenant_hash = LIGHT};

    assert_true(schedule_may_start(&inbox, count_at(NOW_MS), kept));
    assert_false(plan_at(NOW_MS).fetches);
}

TEST(a_job_within_its_share_joins_its_older_backlog_before_newer_jobs_do)
{
    config.spare_slots = 0;
    add_several(HEAVY, ITEM_RUNNING, SLOTS);
    struct inbox_item *first = add_for(LIGHT, ITEM_QUEUED);
    add_for(LIGHT, ITEM_QUEUED);
    inbox.overflow[LIGHT] = (struct overflow_queue){.depth = 10, .tenant_hash = LIGHT};

    struct overflow_plan plan = plan_at(NOW_MS);

    assert_int_equal(plan.move_count, 2);
    assert_ptr_equal(plan.moves[0], first);
}

static struct overflow_plan plan_give_back(struct requeue_conditions conditions)
{
    struct overflow_plan plan = {0};
    conditions.connection = CONNECTION;
    conditions.now_ms = NOW_MS;
    overflow_plan_give_back(&inbox, &conditions, &plan);
    return plan;
}

TEST(a_drain_moves_what_has_not_started_unless_it_would_lose_its_place_or_lane)
{
    add_for(HEAVY, ITEM_RUNNING);
    add_waiting(HEAVY);
    add_fetched(HEAVY);
    add(LANE_BULK, ITEM_QUEUED);
    struct inbox_item *job = add_for(HEAVY, ITEM_QUEUED);
    struct inbox_item *step = add_fetched(HEAVY);
    step->is_step = true;

    struct overflow_plan plan =
        plan_give_back((struct requeue_conditions){.draining = true, .can_publish = true});

    assert_int_equal(plan.move_count, 2);
    assert_ptr_equal(plan.moves[0], job);
    assert_ptr_equal(plan.moves[1], step);
}

TEST(a_drain_requeues_if_the_worker_cannot_or_may_not_move_jobs)
{
    add_for(HEAVY, ITEM_QUEUED);
    struct requeue_conditions drain = {.draining = true};
    assert_int_equal(plan_give_back(drain).move_count, 0);
    drain.can_publish = true;
    inbox.moves_resume_ms = NOW_MS + 1;
    assert_int_equal(plan_give_back(drain).move_count, 0);
    inbox.moves_resume_ms = 0;
    config.lookahead = 0;
    assert_int_equal(plan_give_back(drain).move_count, 0);
}

TEST(only_a_long_outage_moves_jobs)
{
    add_for(HEAVY, ITEM_QUEUED);
    struct requeue_conditions outage = {.outage_ms = SHORT_OUTAGE_MS, .can_publish = true};
    assert_int_equal(plan_give_back(outage).move_count, 0);

    outage.outage_ms++;

    assert_int_equal(plan_give_back(outage).move_count, 1);
}

TEST(the_lookahead_suits_the_size_of_the_jobs)
{
    assert_int_equal(occupancy_lookahead(count_at(NOW_MS), &inbox), 0);
    inbox.largest_bytes = 100;
    assert_int_equal(occupancy_lookahead(count_at(NOW_MS), &inbox), config.lookahead);
    inbox.largest_bytes = MAX_QUEUED_BYTES / 3;
    assert_int_equal(occupancy_lookahead(count_at(NOW_MS), &inbox), 2);

    add_for(HEAVY, ITEM_QUEUED)->message.body.len = MAX_QUEUED_BYTES + 1;

    assert_int_equal(occupancy_lookahead(count_at(NOW_MS), &inbox), 0);
}

TEST(with_too_many_bytes_held_a_job_is_fetched_only_for_a_free_slot)
{
    struct inbox_item *running = add_several(HEAVY, ITEM_RUNNING, SLOTS);
    add_waiting(LIGHT)->message.body.len = MAX_QUEUED_BYTES;
    inbox.largest_bytes = 1;
    inbox.overflow[HEAVY].depth = 10;
    make_quick(HEAVY);
    assert_false(plan_at(NOW_MS).fetches);

    running->state = ITEM_REPLYING;

    assert_true(plan_at(NOW_MS).fetches);
}

#define OVERFLOW_TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        OVERFLOW_TEST(jobs_past_the_share_move_in_order_after_a_moment),
        OVERFLOW_TEST(a_job_follows_its_tenants_backlog_at_once),
        OVERFLOW_TEST(nothing_moves_while_a_slot_is_free_for_it),
        OVERFLOW_TEST(a_job_within_its_share_stays_but_not_for_ever),
        OVERFLOW_TEST(a_lone_tenants_quick_jobs_are_not_moved),
        OVERFLOW_TEST(a_lone_tenants_burst_gets_time_to_show_that_it_is_quick),
        OVERFLOW_TEST(among_several_tenants_quick_jobs_move_if_the_queue_is_long),
        OVERFLOW_TEST(jobs_behind_too_many_duplicates_move_though_slots_are_free),
        OVERFLOW_TEST(what_cannot_be_copied_and_acknowledged_never_moves),
        OVERFLOW_TEST(nothing_moves_after_a_refusal_or_without_lookahead),
        OVERFLOW_TEST(a_long_job_is_fetched_only_for_a_free_slot),
        OVERFLOW_TEST(the_queue_whose_tenant_has_least_is_fetched_from),
        OVERFLOW_TEST(a_fetched_job_that_is_held_back_stops_only_its_own_queue),
        OVERFLOW_TEST(quick_jobs_are_fetched_before_a_slot_is_free),
        OVERFLOW_TEST(fetching_stops_while_replies_are_held_up),
        OVERFLOW_TEST(long_jobs_are_not_fetched_ahead_beside_another_tenants_quick_ones),
        OVERFLOW_TEST(quick_jobs_leave_a_slot_to_long_ones_up_to_their_share),
        OVERFLOW_TEST(a_job_older_than_its_backlog_moves_only_once_that_is_gone),
        OVERFLOW_TEST(a_job_gives_up_its_place_well_before_its_delivery_times_out),
        OVERFLOW_TEST(a_kept_job_starts_before_the_newer_ones_that_were_moved),
        OVERFLOW_TEST(a_job_within_its_share_joins_its_older_backlog_before_newer_jobs_do),
        OVERFLOW_TEST(a_drain_moves_what_has_not_started_unless_it_would_lose_its_place_or_lane),
        OVERFLOW_TEST(a_drain_requeues_if_the_worker_cannot_or_may_not_move_jobs),
        OVERFLOW_TEST(only_a_long_outage_moves_jobs),
        OVERFLOW_TEST(the_lookahead_suits_the_size_of_the_jobs),
        OVERFLOW_TEST(with_too_many_bytes_held_a_job_is_fetched_only_for_a_free_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
