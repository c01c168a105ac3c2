#include "session/process_table.h"
#include "tests/unit/support.h"

static struct process_table table;
static struct process_state states[PROCESS_PLACES];

static int tear_down(void **state)
{
    (void)state;
    process_table_free(&table);
    memset(states, 0, sizeof states);
    return 0;
}

/* Its place, or -1. */
static long start(const char *name)
{
    struct process_entry *entry = process_table_choose(&table, name, states);
    if (!entry)
        return -1;
    process_table_fill(&table, entry, &(struct job){.code = span_of(":"), .process.name = name}, 1);
    states[entry - table.entries] = (struct process_state){.running = true};
    return entry - table.entries;
}

TEST(a_name_is_free_again_once_its_process_has_ended)
{
    long place = start("web");
    assert_int_equal(start("web"), -1);
    states[place].running = false;

    assert_int_not_equal(start("other"), place);
    assert_int_equal(start("web"), place);
}

TEST(a_full_table_gives_up_the_ended_process_that_is_worth_least)
{
    for (int i = 0; i < PROCESS_PLACES; i++) {
        char name[16];
        text_format(name, sizeof name, "p%d", i);
        assert_int_equal(start(name), i);
    }
    assert_int_equal(start("more"), -1);
    states[1] = (struct process_state){.is_open = {true}};
    states[2].running = states[3].running = states[4].running = false;
    table.entries[4].end_was_read = true;

    assert_int_equal(start("a"), 4);
    assert_int_equal(start("b"), 2);
    assert_int_equal(start("c"), 3);
    assert_int_equal(start("d"), 1);
    assert_null(process_table_find(&table, "p1"));
}

TEST(a_step_is_known_again_by_its_id_and_its_fields)
{
    struct job step = {.id = "one", .fingerprint = "read"};
    struct done_step done;
    process_table_note_step(&table, &step, (struct done_step){.serial = 7, .to = {5}});

    assert_true(process_table_find_step(&table, &step, &done));
    assert_int_equal(done.to[STREAM_STDOUT], 5);
    assert_false(
        process_table_find_step(&table, &(struct job){.id = "two", .fingerprint = "read"}, &done));
    assert_false(
        process_table_find_step(&table, &(struct job){.id = "one", .fingerprint = "kill"}, &done));
}

static struct process_reader *reader(long place, const char *name, bool attaches, int64_t now_ms)
{
    struct process_step step = {.reader = name, .attaches = attaches};
    return process_entry_reader(&table.entries[place], &step, now_ms);
}

TEST(a_new_reader_starts_at_the_furthest_read_and_replaces_the_stalest)
{
    long place = start("web");
    assert_null(reader(place, "r1", false, 1));
    for (int i = 1; i < PROCESS_READERS; i++) {
        char name[16];
        text_format(name, sizeof name, "r%d", i);
        assert_non_null(reader(place, name, true, i));
    }
    assert_non_null(reader(place, "r1", false, 100));
    table.entries[place].read_to[STREAM_STDERR] = 42;

    assert_int_equal(reader(place, "new", true, 101)->read_to[STREAM_STDERR], 42);
    assert_int_equal(reader(place, "r1", true, 102)->read_to[STREAM_STDERR], 0);
    assert_null(reader(place, "r2", false, 103));
}

TEST(a_process_is_kept_for_a_reader_that_has_yet_to_see_its_end)
{
    for (int i = 0; i < PROCESS_PLACES; i++) {
        char name[16];
        text_format(name, sizeof name, "p%d", i);
        table.entries[start(name)].end_was_read = true;
    }
    memset(states, 0, sizeof states);
    reader(0, "slow", true, 1);

    assert_int_equal(start("more"), 1);
}

TEST(a_pid_finds_the_newest_process_that_has_not_finished)
{
    long old = start("old");
    long new = start("new");
    states[old] = (struct process_state){.pid = 7, .is_open = {true}};
    states[new].pid = 7;
    assert_ptr_equal(process_table_find_pid(&table, 7, states), &table.entries[new]);

    states[new].running = false;
    assert_ptr_equal(process_table_find_pid(&table, 7, states), &table.entries[old]);

    states[old].timed_out = true;
    assert_null(process_table_find_pid(&table, 7, states));
}

#define TABLE_TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(a_name_is_free_again_once_its_process_has_ended),
        TABLE_TEST(a_full_table_gives_up_the_ended_process_that_is_worth_least),
        TABLE_TEST(a_new_reader_starts_at_the_furthest_read_and_replaces_the_stalest),
        TABLE_TEST(a_process_is_kept_for_a_reader_that_has_yet_to_see_its_end),
        TABLE_TEST(a_pid_finds_the_newest_process_that_has_not_finished),
        TABLE_TEST(a_step_is_known_again_by_its_id_and_its_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
