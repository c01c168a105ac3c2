#include "pipeline/sandbox_failure.h"
#include "tests/unit/support.h"

enum { LAST = MAX_SANDBOXES_LOST - 1 };

static struct result result;

static enum next_action decide(struct sandbox_failure failure)
{
    static const struct config config = {.worker.delivery_timeout_s = 60};
    static const struct language language = {.name = "python", .image = "some/image"};
    const struct job job = {.language = &language, .limits.memory_mb = 16};
    result = (struct result){0};
    return sandbox_failure_decide(&failure, &job, &config, &result);
}

static void assert_answer(struct sandbox_failure failure, enum status status, const char *code)
{
    assert_int_equal(decide(failure), NEXT_REPLY);
    assert_int_equal(result.status, status);
    assert_string_equal(result.error_code, code);
}

TEST(a_job_starts_again_until_it_has_lost_too_many_sandboxes)
{
    assert_int_equal(decide((struct sandbox_failure){.lost_before = 0}), NEXT_RETRY);
    assert_int_equal(decide((struct sandbox_failure){.lost_before = LAST - 1}), NEXT_RETRY);
    assert_null(result.error_code);

    assert_answer((struct sandbox_failure){.cause.message = "it broke", .lost_before = LAST},
                  STATUS_SYSTEM_ERROR, "sandbox_failed");
    assert_contains(result.error_message, "it broke");
}

TEST(a_starved_job_starts_again_and_is_never_a_timeout)
{
    assert_int_equal(decide((struct sandbox_failure){.starved = true}), NEXT_RETRY);
    assert_answer((struct sandbox_failure){.starved = true, .lost_before = LAST},
                  STATUS_SYSTEM_ERROR, "host_overloaded");
}

TEST(a_job_waits_for_an_engine_that_is_away_however_often_it_has_failed)
{
    struct sandbox_failure failure = {.engine_is_away = true, .overdue = true, .lost_before = LAST};
    assert_int_equal(decide(failure), NEXT_AWAIT_ENGINE);
    assert_null(result.error_code);
}

TEST(an_overdue_job_does_not_start_again)
{
    assert_answer((struct sandbox_failure){.overdue = true}, STATUS_SYSTEM_ERROR,
                  "delivery_timeout");
}

TEST(a_cause_that_would_recur_is_answered_at_once)
{
    assert_answer((struct sandbox_failure){.cause.code = ERR_NO_MEMORY}, STATUS_MEMORY_LIMIT,
                  "memory_limit");
    assert_contains(result.error_message, "16 MB");
    assert_answer((struct sandbox_failure){.cause.code = ERR_NOT_FOUND}, STATUS_SYSTEM_ERROR,
                  "interpreter_missing");
    assert_contains(result.error_message, "some/image");
}

TEST(a_cancel_comes_before_any_other_cause)
{
    assert_answer((struct sandbox_failure){.cause.code = ERR_NO_MEMORY, .cancelled = true},
                  STATUS_CANCELLED, "cancelled");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_starts_again_until_it_has_lost_too_many_sandboxes),
        cmocka_unit_test(a_starved_job_starts_again_and_is_never_a_timeout),
        cmocka_unit_test(a_job_waits_for_an_engine_that_is_away_however_often_it_has_failed),
        cmocka_unit_test(an_overdue_job_does_not_start_again),
        cmocka_unit_test(a_cause_that_would_recur_is_answered_at_once),
        cmocka_unit_test(a_cancel_comes_before_any_other_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
