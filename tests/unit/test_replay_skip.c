#include "replay/skip.h"

#include "common/json.h"
#include "support.h"

static struct record record_of(const char *status, const char *job, const char *result,
                               struct arena *arena)
{
    return (struct record){
        .fields[RECORD_STATUS] = span_of(status),
        .fields[RECORD_JOB] = json_of(job, arena),
        .fields[RECORD_RESULT] = json_of(result, arena),
    };
}

static struct replay_skip skip_before(const char *status, const char *job, const char *result)
{
    AUTO_ARENA struct arena arena = {0};
    struct record record = record_of(status, job, result, &arena);
    return skip_of_record(&record, false);
}

static struct replay_skip skip_after(const char *result)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view view = result_view_decode(json_of(result, &arena), &arena);
    return skip_of_result(&view);
}

static void assert_skipped(struct replay_skip skip, const char *reason, const char *in_message)
{
    assert_string_equal(skip.reason ?: "(not skipped)", reason);
    assert_contains(skip.message, in_message);
}

TEST(only_a_run_that_came_to_its_own_end_is_repeated)
{
    const char *const ended[] = {"ok", "error", "compile_error", "timeout", "memory_limit"};
    const char *const others[] = {"cancelled",        "expired",      "rejected", "invalid",
                                  "dependency_error", "system_error", "running",  "abandoned"};
    for (size_t i = 0; i < ARRAY_LEN(ended); i++)
        assert_null(skip_before(ended[i], "{}", "{}").reason);
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_skipped(skip_before(others[i], "{}", "{}"), "no_result", others[i]);
}

TEST(a_run_without_its_job_or_its_result_was_erased)
{
    assert_skipped(skip_before("ok", NULL, "{}"), "erased", "erased");
    assert_skipped(skip_before("ok", "{}", NULL), "erased", "erased");
}

TEST(a_step_is_repeated_only_if_its_sessions_opening_is_known)
{
    AUTO_ARENA struct arena arena = {0};
    struct record record = record_of("ok", "{'session':'work'}", "{}", &arena);
    assert_skipped(skip_of_record(&record, true), "session_incomplete", "opening");
    record.fields[RECORD_SESSION_RUN] = span_of("7");
    assert_null(skip_of_record(&record, true).reason);
}

TEST(a_run_that_could_reach_outside_is_repeated_only_on_request)
{
    static const struct {
        const char *job, *result, *effect;
    } runs[] = {
        {"{'network':'open'}", "{}", "the network"},
        {"{}", "{'access':{'network':{'allow':['example.com']}}}", "the network"},
        {"{'secrets':['A']}", "{}", "secrets"},
        {"{}", "{'access':{'secrets':['A']}}", "secrets"},
        {"{'volumes':['v']}", "{}", "a writable volume"},
        {"{}", "{'access':{'volumes':[{'name':'v'}]}}", "a writable volume"},
        {"{}", "{'access':{'volumes':[{'writable':false},{'writable':true}]}}",
         "a writable volume"},
    };
    for (size_t i = 0; i < ARRAY_LEN(runs); i++) {
        AUTO_ARENA struct arena arena = {0};
        struct record record = record_of("ok", runs[i].job, runs[i].result, &arena);
        assert_skipped(skip_of_record(&record, false), "side_effects", runs[i].effect);
        assert_null(skip_of_record(&record, true).reason);
    }
}

TEST(a_closed_network_and_a_read_only_volume_are_no_side_effects)
{
    assert_null(skip_before("ok", "{'network':'none','secrets':[],'volumes':['v']}",
                            "{'access':{'network':'none','volumes':[{'writable':false}]}}")
                    .reason);
}

TEST(a_refused_step_changed_nothing_unless_it_ran_or_brought_files_or_packages)
{
    assert_true(skip_before("rejected", "{}", "{}").changed_nothing);
    assert_false(skip_before("rejected", "{'files':[{}]}", "{}").changed_nothing);
    assert_false(skip_before("rejected", "{}", "{'dependencies':{}}").changed_nothing);
    assert_false(skip_before("system_error", "{}", "{}").changed_nothing);
    assert_false(skip_before("abandoned", "{}", NULL).changed_nothing);

    AUTO_ARENA struct arena arena = {0};
    struct record stopped = record_of("cancelled", "{}", "{}", &arena);
    stopped.fields[RECORD_EXIT_CODE] = span_of("130");
    assert_false(skip_of_record(&stopped, false).changed_nothing);
}

TEST(a_step_that_only_reads_or_stores_changed_nothing_however_it_ended)
{
    AUTO_ARENA struct arena arena = {0};
    struct record step = record_of("abandoned", "{}", NULL, &arena);
    const char *const ops[] = {"session.stat", "session.snapshot", "process.read", "session.move"};
    for (size_t i = 0; i < ARRAY_LEN(ops); i++) {
        step.fields[RECORD_OP] = span_of(ops[i]);
        assert_int_equal(skip_of_record(&step, false).changed_nothing, i < 3);
    }
}

TEST(a_replay_that_ran_or_was_refused_a_file_is_compared)
{
    assert_null(skip_after("{'status':'timeout'}").reason);
    assert_null(skip_after("{'status':'invalid','error':{'code':'file_refused'}}").reason);
}

TEST(a_replay_that_could_not_run_says_why)
{
    assert_skipped(
        skip_after("{'status':'system_error','error':{'code':'image_unavailable','message':'m'}}"),
        "image_gone", "m");
    assert_skipped(skip_after("{'status':'rejected','error':{'message':'m'}}"), "replay_failed",
                   "ended as rejected: m");
    assert_skipped(skip_after("{'status':'cancelled'}"), "replay_failed", "cancelled");
    assert_skipped(skip_after("{'status':'paused'}"), "replay_failed", "ended as paused");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_run_that_came_to_its_own_end_is_repeated),
        cmocka_unit_test(a_run_without_its_job_or_its_result_was_erased),
        cmocka_unit_test(a_step_is_repeated_only_if_its_sessions_opening_is_known),
        cmocka_unit_test(a_run_that_could_reach_outside_is_repeated_only_on_request),
        cmocka_unit_test(a_closed_network_and_a_read_only_volume_are_no_side_effects),
        cmocka_unit_test(a_refused_step_changed_nothing_unless_it_ran_or_brought_files_or_packages),
        cmocka_unit_test(a_step_that_only_reads_or_stores_changed_nothing_however_it_ended),
        cmocka_unit_test(a_replay_that_ran_or_was_refused_a_file_is_compared),
        cmocka_unit_test(a_replay_that_could_not_run_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
