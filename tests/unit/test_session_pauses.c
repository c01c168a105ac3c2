#include "session/pause_decisions.h"
#include "session/save_decisions.h"
#include "tests/unit/support.h"

enum { NONE = -1, SOON = -2 };

/* A tenant may have 3 of the 4 sessions, and 750 MB. */
static const struct session_load limits = {.max_count = 4, .max_mb = 1000, .tenant_percent = 75};

static struct resident small(const char *tenant, int64_t used_ms, enum stay stay)
{
    return (struct resident){
        .tenant = tenant, .idle_mb = 50, .limit_mb = 100, .used_ms = used_ms, .stay = stay};
}

static int choose(struct room_need need, const struct resident *residents, size_t count)
{
    size_t chosen = 0;
    enum room room = pause_choose(limits, &need, residents, count, &chosen);
    if (room == ROOM_FREE)
        return (int)chosen;
    return room == ROOM_SOON ? SOON : NONE;
}

#define CHOOSE_TO_OPEN(name, ...)                                                                  \
    choose((struct room_need){.tenant = (name), .limit_mb = 100, .is_new = true},                  \
           (struct resident[]){__VA_ARGS__}, ARRAY_LEN(((struct resident[]){__VA_ARGS__})))

TEST(the_coldest_that_can_be_paused_goes)
{
    assert_int_equal(CHOOSE_TO_OPEN("new", small("a", 1, STAY_ALWAYS), small("a", 2, STAY_BRIEFLY),
                                    small("b", 4, STAY_NONE), small("a", 3, STAY_NONE)),
                     3);
}

TEST(a_tenant_at_its_share_pauses_only_its_own)
{
    assert_int_equal(CHOOSE_TO_OPEN("a", small("b", 1, STAY_NONE), small("a", 3, STAY_NONE),
                                    small("a", 2, STAY_NONE), small("a", 4, STAY_NONE)),
                     2);
    assert_int_equal(CHOOSE_TO_OPEN("a", small("b", 1, STAY_NONE), small("a", 3, STAY_ALWAYS),
                                    small("a", 2, STAY_ALWAYS), small("a", 4, STAY_ALWAYS)),
                     NONE);
}

TEST(a_tenant_that_has_less_is_the_last_to_give_way)
{
    assert_int_equal(CHOOSE_TO_OPEN("a", small("b", 1, STAY_NONE), small("c", 2, STAY_NONE),
                                    small("a", 3, STAY_NONE), small("a", 4, STAY_NONE)),
                     2);
    assert_int_equal(CHOOSE_TO_OPEN("a", small("b", 2, STAY_NONE), small("c", 1, STAY_NONE),
                                    small("a", 3, STAY_ALWAYS), small("a", 4, STAY_ALWAYS)),
                     1);
}

TEST(a_need_waits_for_sessions_that_stay_briefly)
{
    assert_int_equal(CHOOSE_TO_OPEN("new", small("a", 1, STAY_ALWAYS), small("a", 2, STAY_BRIEFLY),
                                    small("b", 3, STAY_ALWAYS), small("b", 4, STAY_ALWAYS)),
                     SOON);
}

TEST(nothing_is_paused_for_a_turn_that_would_still_not_fit)
{
    struct resident residents[] = {small("a", 1, STAY_NONE), small("b", 2, STAY_ALWAYS)};
    struct room_need turn = {.tenant = "c", .limit_mb = 600};
    residents[0].idle_mb = 100;
    residents[1].idle_mb = 400;
    assert_int_equal(choose(turn, residents, 2), 0);
    residents[1].idle_mb = 401;
    assert_int_equal(choose(turn, residents, 2), NONE);
}

TEST(a_changed_session_is_due_once_it_has_been_quiet)
{
    struct save_history history = save_history_after(3, 10000, 10100, true, true);
    struct session_activity activity = {.changes = 3, .changed_ms = 8000, .files_changed_ms = 8000};
    assert_int_equal(save_due_ms(&history, activity), INT64_MAX);

    activity.changes++;
    activity.changed_ms = 10200;
    assert_int_equal(save_due_ms(&history, activity), 10200 + SAVE_AFTER_QUIET_MS);
    history.retry_ms = 20000;
    assert_int_equal(save_due_ms(&history, activity), 20000);
}

TEST(files_that_keep_changing_leave_a_rest_that_grows_with_the_work)
{
    struct session_activity activity = {.changes = 3, .changed_ms = 1, .files_changed_ms = 9999};
    struct save_history quick = save_history_after(3, 10000, 10100, true, true);
    struct save_history slow = save_history_after(3, 10000, 15000, true, true);
    struct save_history skipped = save_history_after(3, 10000, 10100, false, false);

    assert_int_equal(save_due_ms(&quick, activity), 10100 + SAVE_LEAST_REST_MS);
    assert_int_equal(save_due_ms(&slow, activity), 25000);
    assert_int_equal(save_due_ms(&skipped, activity), 10100 + 10 * SAVE_LEAST_REST_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_coldest_that_can_be_paused_goes),
        cmocka_unit_test(a_tenant_at_its_share_pauses_only_its_own),
        cmocka_unit_test(a_tenant_that_has_less_is_the_last_to_give_way),
        cmocka_unit_test(a_need_waits_for_sessions_that_stay_briefly),
        cmocka_unit_test(nothing_is_paused_for_a_turn_that_would_still_not_fit),
        cmocka_unit_test(a_changed_session_is_due_once_it_has_been_quiet),
        cmocka_unit_test(files_that_keep_changing_leave_a_rest_that_grows_with_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
