#include "daemon/slot.h"
#include "tests/unit/support.h"

enum { NOW_MS = 50000 };

static const struct inbox_item job;
/* A step that went to the worker "a", which still holds its session. */
static const struct inbox_item forwarded = {
    .delivery.peer = "a",
    .forward = {.peer = "a", .sent = true, .resend_at_ms = NOW_MS + 1},
};

#define assert_decision(decision, expected_action, expected_waits)                                 \
    do {                                                                                           \
        assert_int_equal((decision).action, expected_action);                                      \
        assert_int_equal((decision).waits, expected_waits);                                        \
    } while (0)

TEST(an_answered_job_is_replied_to_even_if_it_was_forwarded)
{
    assert_int_equal(slot_decide(NEXT_REPLY, &job, NOW_MS).action, SLOT_REPLY);
    assert_int_equal(slot_decide(NEXT_REPLY, &forwarded, NOW_MS).action, SLOT_REPLY);
    assert_int_equal(slot_decide(NEXT_DEAD_LETTER, &job, NOW_MS).action, SLOT_DEAD_LETTER);
    assert_int_equal(slot_decide(NEXT_DEAD_LETTER, &forwarded, NOW_MS).action, SLOT_DEAD_LETTER);
}

TEST(a_retry_goes_back_without_waiting)
{
    assert_decision(slot_decide(NEXT_RETRY, &job, NOW_MS), SLOT_PUT_BACK, false);
}

TEST(a_job_that_must_wait_lets_the_worker_take_another)
{
    assert_decision(slot_decide(NEXT_WAIT, &job, NOW_MS), SLOT_PUT_BACK, true);
}

TEST(a_missing_engine_starts_its_outage_and_keeps_the_job)
{
    struct slot_decision decision = slot_decide(NEXT_AWAIT_ENGINE, &job, NOW_MS);

    assert_decision(decision, SLOT_PUT_BACK, false);
    assert_true(decision.starts_outage);
    assert_int_equal(decision.outage, OUTAGE_ENGINE);
}

/* The next heartbeat would end an OUTAGE_DATABASE, though the slots' connections still fail. */
TEST(a_missing_database_starts_an_outage_of_the_audit)
{
    struct slot_decision decision = slot_decide(NEXT_AWAIT_DATABASE, &job, NOW_MS);

    assert_decision(decision, SLOT_PUT_BACK, false);
    assert_true(decision.starts_outage);
    assert_int_equal(decision.outage, OUTAGE_AUDIT);
}

TEST(nothing_else_starts_an_outage)
{
    const enum next_action others[] = {NEXT_REPLY, NEXT_DEAD_LETTER, NEXT_RETRY, NEXT_WAIT,
                                       NEXT_FORWARD};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(slot_decide(others[i], &forwarded, NOW_MS).starts_outage);
}

TEST(a_step_is_first_forwarded_without_counting_as_waiting)
{
    const struct inbox_item step = {.delivery.peer = "a"};

    assert_decision(slot_decide(NEXT_FORWARD, &step, NOW_MS), SLOT_FORWARD, false);
}

TEST(a_step_is_sent_again_only_when_that_is_due)
{
    assert_decision(slot_decide(NEXT_FORWARD, &forwarded, NOW_MS), SLOT_AWAIT_PEER, true);
    assert_decision(slot_decide(NEXT_FORWARD, &forwarded, NOW_MS + 1), SLOT_FORWARD, true);
}

TEST(a_step_whose_session_has_another_worker_goes_there_at_once)
{
    const struct inbox_item moved = {
        .delivery.peer = "b",
        .forward = {.peer = "a", .sent = true, .resend_at_ms = NOW_MS + 1},
    };

    assert_decision(slot_decide(NEXT_FORWARD, &moved, NOW_MS), SLOT_FORWARD, false);
}

TEST(a_forwarded_step_awaits_its_answer_whatever_holds_it_up)
{
    assert_decision(slot_decide(NEXT_RETRY, &forwarded, NOW_MS), SLOT_AWAIT_PEER, false);
    assert_decision(slot_decide(NEXT_WAIT, &forwarded, NOW_MS), SLOT_AWAIT_PEER, true);
    assert_decision(slot_decide(NEXT_AWAIT_ENGINE, &forwarded, NOW_MS), SLOT_AWAIT_PEER, false);
    assert_decision(slot_decide(NEXT_AWAIT_DATABASE, &forwarded, NOW_MS), SLOT_AWAIT_PEER, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answered_job_is_replied_to_even_if_it_was_forwarded),
        cmocka_unit_test(a_retry_goes_back_without_waiting),
        cmocka_unit_test(a_job_that_must_wait_lets_the_worker_take_another),
        cmocka_unit_test(a_missing_engine_starts_its_outage_and_keeps_the_job),
        cmocka_unit_test(a_missing_database_starts_an_outage_of_the_audit),
        cmocka_unit_test(nothing_else_starts_an_outage),
        cmocka_unit_test(a_step_is_first_forwarded_without_counting_as_waiting),
        cmocka_unit_test(a_step_is_sent_again_only_when_that_is_due),
        cmocka_unit_test(a_step_whose_session_has_another_worker_goes_there_at_once),
        cmocka_unit_test(a_forwarded_step_awaits_its_answer_whatever_holds_it_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
