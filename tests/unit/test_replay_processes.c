#include "replay/processes.h"

#include "support.h"

#define AT(seconds) "2030-01-01T00:" seconds ".000000Z"
#define RUNNING(text) "{'running':true,'stdout':'" text "'}"

enum { NOW_MS = 1000000 };

struct fixture {
    struct replay_processes processes;
    struct arena arena;
    int64_t runs;
};

static void fixture_free(struct fixture *fixture)
{
    processes_forget(&fixture->processes);
    arena_free(&fixture->arena);
}
#define AUTO_FIXTURE __attribute__((cleanup(fixture_free)))

static struct record step_of(struct fixture *fixture, const char *op, const char *time,
                             const char *result)
{
    return (struct record){
        .fields[RECORD_RUN] = span_of(arena_printf(&fixture->arena, "%d", (int)++fixture->runs)),
        .fields[RECORD_OP] = span_of(op),
        .fields[RECORD_STARTED_AT] = span_of(time),
        .fields[RECORD_FINISHED_AT] = span_of(time),
        .fields[RECORD_JOB] = json_of("{'process':'web'}", &fixture->arena),
        .fields[RECORD_RESULT] = json_of(result, &fixture->arena),
    };
}

static bool answer(struct fixture *fixture, const struct record *step, const char *result,
                   int64_t now_ms)
{
    struct result_view view = result_view_decode(json_of(result, &fixture->arena), &fixture->arena);
    return processes_take_result(&fixture->processes, step, &view, now_ms);
}

static void act(struct fixture *fixture, const char *op)
{
    struct record step = step_of(fixture, op, AT("00:00"), RUNNING(""));
    assert_true(answer(fixture, &step, RUNNING(""), NOW_MS));
}

TEST(a_step_follows_a_start_as_late_as_it_did_up_to_ten_seconds)
{
    AUTO_FIXTURE struct fixture fixture = {0};
    struct record soon = step_of(&fixture, "run", AT("00:02"), "{}");
    struct record late = step_of(&fixture, "run", AT("50:00"), "{}");
    assert_int_equal(processes_due_ms(&fixture.processes, &soon), 0);

    act(&fixture, "process.start");

    assert_int_equal(processes_due_ms(&fixture.processes, &soon), NOW_MS + 2000);
    assert_int_equal(processes_due_ms(&fixture.processes, &late), NOW_MS + 10000);
}

TEST(a_read_is_repeated_until_it_has_as_many_lines_whatever_their_length)
{
    AUTO_FIXTURE struct fixture fixture = {0};
    act(&fixture, "process.start");
    struct record read = step_of(&fixture, "process.read", AT("00:01"), RUNNING("long one\\n> "));

    assert_true(processes_begin_read(&fixture.processes, &read, false, NOW_MS) > 0);
    assert_false(answer(&fixture, &read, RUNNING("a\\n"), NOW_MS));
    assert_true(processes_begin_read(&fixture.processes, &read, false, NOW_MS) > 0);
    assert_true(answer(&fixture, &read, RUNNING(">"), NOW_MS));
    assert_null(processes_find_ended(&fixture.processes, &read));
}

TEST(lines_that_never_come_are_awaited_once_and_not_for_long)
{
    AUTO_FIXTURE struct fixture fixture = {0};
    act(&fixture, "process.start");
    struct record read = step_of(&fixture, "process.read", AT("50:00"), RUNNING("a\\n"));
    struct record next = step_of(&fixture, "process.read", AT("50:01"), RUNNING(""));

    assert_int_equal(processes_begin_read(&fixture.processes, &read, false, NOW_MS), 30000);
    assert_true(answer(&fixture, &read, RUNNING(""), NOW_MS + 30000));
    assert_int_equal(processes_begin_read(&fixture.processes, &next, false, NOW_MS + 30000), 0);
}

TEST(an_end_is_awaited_and_is_compared_unless_a_step_caused_it)
{
    AUTO_FIXTURE struct fixture fixture = {0};
    act(&fixture, "process.start");
    struct record read = step_of(&fixture, "process.read", AT("01:00"), "{'running':false}");

    assert_int_equal(processes_begin_read(&fixture.processes, &read, false, NOW_MS), 190000);
    assert_false(answer(&fixture, &read, RUNNING("a\\n"), NOW_MS));
    assert_non_null(processes_find_ended(&fixture.processes, &read));
    act(&fixture, "process.kill");
    assert_null(processes_find_ended(&fixture.processes, &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_follows_a_start_as_late_as_it_did_up_to_ten_seconds),
        cmocka_unit_test(a_read_is_repeated_until_it_has_as_many_lines_whatever_their_length),
        cmocka_unit_test(lines_that_never_come_are_awaited_once_and_not_for_long),
        cmocka_unit_test(an_end_is_awaited_and_is_compared_unless_a_step_caused_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
