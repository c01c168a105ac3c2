#include "gateway/api/e2b/execution_lines.h"

#include "support.h"

static void collect(void *lines, struct span line)
{
    buf_add_span(lines, line);
}

/* With ' for ", and valid until the next call. */
static const char *lines_of(const char *result)
{
    static char text[4 * KIB];
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf lines = {.max = sizeof text - 1};
    struct e2b_line_sink sink = {.send = collect, .context = &lines};
    struct result_view turn = result_view_decode(json_of(result, &arena), &arena);
    e2b_send_notes(sink, &turn, (bool[STREAM_COUNT]){0});
    e2b_send_outcome(sink, &turn);
    text_format(text, sizeof text, "%s", buf_text(&lines));
    for (char *at = text; (at = strchr(at, '"'));)
        *at = '\'';
    return text;
}

static bool is_outcome(const char *result)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view turn = result_view_decode(json_of(result, &arena), &arena);
    return e2b_is_outcome_of_code(&turn);
}

TEST(the_marked_display_is_main_though_a_later_one_has_its_text)
{
    const char *lines = lines_of("{'status':'ok','value':'F','displays':["
                                 "{'text/plain':'F','application/vnd.sandq.value+json':true},"
                                 "{'text/plain':'F'}]}");

    assert_string_equal(lines, "{'type':'result','text':'F','extra':{},'is_main_result':true}\n"
                               "{'type':'result','text':'F','extra':{},'is_main_result':false}\n"
                               "{'type':'end_of_execution'}\n");
}

TEST(without_a_mark_only_the_values_text_makes_a_display_main)
{
    assert_contains(lines_of("{'status':'ok','value':'1','displays':[{'text/plain':'1'}]}"),
                    "'is_main_result':true");
    assert_contains(lines_of("{'status':'ok','displays':[{'text/html':'1'}]}"),
                    "'is_main_result':false");
}

TEST(a_display_stays_on_one_line)
{
    assert_contains(lines_of("{'status':'ok','displays':[{'application/json':[1,\n"
                             "'\xC2\x85\xE2\x80\xA8\xE2\x80\xA9\xE2\x80\xA6']}]}"),
                    "'json':[1,'\\u0085\\u2028\\u2029\xE2\x80\xA6']");
}

TEST(a_wake_is_told_only_if_it_lost_something)
{
    assert_null(strstr(lines_of("{'status':'ok','restored':{'not_kept':[],'processes_ended':0}}"),
                       "stderr"));
    assert_contains(lines_of("{'status':'ok','state_lost':true,'restored':{'not_kept':['s']}}"),
                    "these are gone: s");
    assert_contains(lines_of("{'status':'ok','lost_earlier':{'not_kept':['t']}}"),
                    "these are gone: t");
}

TEST(missing_displays_are_told)
{
    assert_contains(lines_of("{'status':'ok','truncated':['displays']}"), "results are missing");
}

TEST(a_fault_is_no_outcome_of_the_code)
{
    assert_false(is_outcome("{'status':'system_error'}"));
    assert_false(is_outcome("{'status':'of_a_later_release'}"));
    assert_false(is_outcome("{'status':'rejected','error':{'code':'session_memory_full'}}"));
    assert_true(is_outcome("{'status':'rejected','error':{'code':'policy_violation'}}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_marked_display_is_main_though_a_later_one_has_its_text),
        cmocka_unit_test(without_a_mark_only_the_values_text_makes_a_display_main),
        cmocka_unit_test(a_display_stays_on_one_line),
        cmocka_unit_test(a_wake_is_told_only_if_it_lost_something),
        cmocka_unit_test(missing_displays_are_told),
        cmocka_unit_test(a_fault_is_no_outcome_of_the_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
