#include "daemon/inbox.h"

#include "common/thread.h"
#include "tests/unit/support.h"

enum { CONNECTION = 0 };

static const struct config config = {.queue.prefix = "sandq",
                                     .worker = {.concurrency = 2, .lookahead = 4}};
static struct inbox *inbox;
static struct buf answer;

static int set_up(void **state)
{
    (void)state;
    inbox = inbox_create(&config.worker);
    answer = (struct buf){.max = KIB};
    buf_add_text(&answer, "answer");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    inbox_free(inbox);
    buf_free(&answer);
    return 0;
}

static struct inbox_item *add(enum lane lane, int64_t serial)
{
    struct inbox_item *item = inbox_item_create(&(struct broker_message){0}, serial, &config);
    item->lane = lane;
    inbox_add(inbox, item);
    return item;
}

static struct inbox_item *add_running(int64_t serial)
{
    add(LANE_JOBS, serial);
    return inbox_take_job(inbox);
}

static bool is_cancelled(const struct inbox_item *item)
{
    return fd_wait_readable(item->delivery.cancel_fd, 0);
}

TEST(a_job_is_settled_only_once_its_reply_is_confirmed)
{
    struct inbox_item *item = add_running(1);
    inbox_begin_reply(inbox, item);
    assert_null(inbox_take_to_settle(inbox, CONNECTION, true));

    inbox_finish(inbox, item);

    assert_true(fd_wait_readable(inbox_wakeup_fd(inbox), 0));
    assert_ptr_equal(inbox_take_to_settle(inbox, CONNECTION, true), item);
    assert_false(inbox_holds(inbox, 1));
    inbox_item_free(item);
}

TEST(a_drain_starts_no_job_and_gives_the_queued_one_back)
{
    add_running(1);
    struct inbox_item *queued = add(LANE_JOBS, 2);

    inbox_drain(inbox);

    assert_null(inbox_take_job(inbox));
    assert_ptr_equal(inbox_take_to_settle(inbox, CONNECTION, false), queued);
    inbox_item_free(queued);
    assert_null(inbox_take_to_settle(inbox, CONNECTION, false));
}

TEST(a_drain_requeues_a_job_only_once_its_move_has_failed)
{
    struct inbox_item *queued = add(LANE_JOBS, 1);
    assert_int_equal(inbox_plan_overflow(inbox, CONNECTION, true).move_count, 0);
    inbox_drain(inbox);
    assert_null(inbox_take_to_settle(inbox, CONNECTION, false));
    assert_int_equal(inbox_plan_overflow(inbox, CONNECTION, true).move_count, 1);

    inbox_end_move(inbox, queued, "as the test says");

    assert_ptr_equal(inbox_take_to_settle(inbox, CONNECTION, false), queued);
    assert_false(inbox_item_is_done(queued));
    inbox_item_free(queued);
}

TEST(a_drain_tries_a_started_step_again_and_moves_it_with_the_id_that_it_was_given)
{
    struct inbox_item *step = add_running(1);
    step->is_step = step->delivery.decoded = true;
    step->delivery.job.id = "given";
    inbox_put_back(inbox, step, false);
    inbox_drain(inbox);
    assert_int_equal(inbox_plan_overflow(inbox, CONNECTION, true).move_count, 0);
    assert_null(inbox_take_to_settle(inbox, CONNECTION, false));
    assert_ptr_equal(inbox_take_job(inbox), step);

    inbox_hand_back(inbox, step);

    assert_null(inbox_take_job(inbox));
    assert_int_equal(inbox_plan_overflow(inbox, CONNECTION, true).move_count, 1);
    assert_string_equal(step->message.message_id, "given");
}

TEST(a_newer_job_in_the_overflow_queue_marks_as_many_older_ones_as_there_are_slots)
{
    const struct inbox_item *older[] = {add(LANE_JOBS, 1), add(LANE_JOBS, 2), add(LANE_JOBS, 3)};
    struct inbox_item *newer = inbox_item_create(&(struct broker_message){0}, 4, &config);
    newer->fetched = true;

    inbox_add(inbox, newer);

    assert_true(older[0]->overtaken && older[1]->overtaken);
    assert_false(older[2]->overtaken);
}

TEST(the_inbox_accepts_jobs_again_when_every_outage_has_ended)
{
    const struct error cause = {.code = ERR_UNAVAILABLE, .message = "as the test says"};
    inbox_set_outage(inbox, OUTAGE_ENGINE, &cause);
    inbox_set_outage(inbox, OUTAGE_AUDIT, &cause);

    inbox_set_outage(inbox, OUTAGE_ENGINE, NULL);
    assert_false(inbox_stats(inbox).accepting);
    inbox_set_outage(inbox, OUTAGE_AUDIT, NULL);
    assert_true(inbox_stats(inbox).accepting);
}

TEST(stats_count_jobs_and_not_cancel_requests)
{
    add_running(1);
    inbox_put_back(inbox, add_running(2), true);
    add(LANE_CONTROL, 3);

    struct inbox_stats stats = inbox_stats(inbox);

    assert_int_equal(stats.held, 2);
    assert_int_equal(stats.running, 1);
    assert_int_equal(stats.waiting[LANE_JOBS], 1);
}

TEST(a_cancel_reaches_only_its_own_job)
{
    struct inbox_item *running = add_running(1);
    struct inbox_item *queued = add(LANE_JOBS, 2);

    inbox_cancel(inbox, 2);

    assert_false(is_cancelled(running));
    assert_true(is_cancelled(queued));
}

TEST(cancelling_the_running_jobs_leaves_the_queued_ones)
{
    struct inbox_item *running = add_running(1);
    struct inbox_item *queued = add(LANE_JOBS, 2);

    inbox_cancel_running(inbox);

    assert_true(is_cancelled(running));
    assert_false(is_cancelled(queued));
}

TEST(a_peers_answer_to_a_queued_step_is_replied_with_once)
{
    struct inbox_item *step = add_running(1);
    step->forward.sent = true;
    assert_false(inbox_await_peer(inbox, step, false));

    assert_ptr_equal(inbox_accept_peer_answer(inbox, 1, &answer), step);

    answer.max = KIB;
    buf_add_text(&answer, "a second answer");
    assert_null(inbox_accept_peer_answer(inbox, 1, &answer));
    assert_string_equal(buf_text(&step->delivery.reply), "answer");
}

TEST(a_peers_answer_to_a_running_step_is_left_for_its_slot)
{
    struct inbox_item *step = add_running(1);
    step->forward.sent = true;

    assert_null(inbox_accept_peer_answer(inbox, 1, &answer));

    assert_true(inbox_await_peer(inbox, step, false));
    assert_string_equal(buf_text(&step->delivery.reply), "answer");
}

TEST(a_job_that_was_not_forwarded_takes_no_answer)
{
    struct inbox_item *job = add(LANE_JOBS, 1);

    assert_null(inbox_accept_peer_answer(inbox, 1, &answer));

    assert_int_equal(job->state, ITEM_QUEUED);
}

#define INBOX_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        INBOX_TEST(a_job_is_settled_only_once_its_reply_is_confirmed),
        INBOX_TEST(a_drain_starts_no_job_and_gives_the_queued_one_back),
        INBOX_TEST(a_drain_requeues_a_job_only_once_its_move_has_failed),
        INBOX_TEST(a_drain_tries_a_started_step_again_and_moves_it_with_the_id_that_it_was_given),
        INBOX_TEST(a_newer_job_in_the_overflow_queue_marks_as_many_older_ones_as_there_are_slots),
        INBOX_TEST(the_inbox_accepts_jobs_again_when_every_outage_has_ended),
        INBOX_TEST(stats_count_jobs_and_not_cancel_requests),
        INBOX_TEST(a_cancel_reaches_only_its_own_job),
        INBOX_TEST(cancelling_the_running_jobs_leaves_the_queued_ones),
        INBOX_TEST(a_peers_answer_to_a_queued_step_is_replied_with_once),
        INBOX_TEST(a_peers_answer_to_a_running_step_is_left_for_its_slot),
        INBOX_TEST(a_job_that_was_not_forwarded_takes_no_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
