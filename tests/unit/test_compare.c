#include "replay/report.h"

#include "common/json.h"
#include "support.h"

static struct record record_of(const char *result, struct arena *arena)
{
    return (struct record){
        .fields[RECORD_RUN] = span_of("41"),
        .fields[RECORD_ID] = span_of("totals"),
        .fields[RECORD_TENANT] = span_of("acme"),
        .fields[RECORD_RESULT] = json_of(result, arena),
    };
}

/* Returns the line that reports it. */
static struct span compare(const char *before, const char *after, struct arena *arena)
{
    struct record original = record_of(before, arena);
    struct result_view result = result_view_decode(json_of(after, arena), arena);
    AUTO_BUF struct buf text = {0};
    enum replay_outcome outcome =
        report_comparison(&(struct replayed_run){.original = &original, .result = &result}, &text);
    struct span line = span_of(arena_copy(arena, buf_span(&text)));
    assert_int_equal(outcome, json_get(line, "differences").data ? REPLAY_DIFFERENT : REPLAY_SAME);
    return line;
}

static void assert_json_is(struct span json, const char *expected)
{
    AUTO_ARENA struct arena arena = {0};
    assert_string_equal(arena_copy(&arena, json), json_of(expected, &arena).data);
}

static void assert_fields_differ(const char *before, const char *after, const char *expected)
{
    AUTO_ARENA struct arena arena = {0};
    struct span line = compare(before, after, &arena);
    struct span differences = json_get(line, "differences");

    AUTO_BUF struct buf fields = {.max = KIB};
    for (struct json_members it = {.rest = differences}; json_next(&it);)
        buf_printf(&fields, "%s;", json_string(json_get(it.value, "field"), &arena).data);
    assert_string_equal(buf_text(&fields), expected);
    assert_int_equal(json_number(json_get(line, "difference_count")), json_count(differences));
}

static const char *first_diff(const char *before, const char *after, struct arena *arena)
{
    struct json_members it = {.rest = json_get(compare(before, after, arena), "differences")};
    assert_true(json_next(&it));
    return json_string(json_get(it.value, "diff"), arena).data;
}

TEST(who_ran_it_and_how_fast_is_no_difference)
{
    assert_fields_differ("{'id':'a','worker':'w','image':'i','usage':{'wall_ms':1},'findings':[]}",
                         "{'id':'b','worker':'v','image':'j','usage':{'wall_ms':2}}", "");
}

TEST(data_counts_to_the_last_digit_but_not_by_key_order)
{
    assert_fields_differ("{'data':{'a':1,'b':[2]}}", "{'data':{'b':[2],'a':1}}", "");
    assert_fields_differ("{'data':[1,2]}", "{'data':[2,1]}", "data;");
    assert_fields_differ("{'data':9007199254740992}", "{'data':9007199254740993}", "data;");
    assert_fields_differ("{}", "{'data':0,'value':'0'}", "data;value;");
}

TEST(displays_count_but_for_what_differs_in_each_run)
{
    const char *bold = "{'displays':[{'text/plain':'<at 0x1>','text/html':'<b>1'}]}";
    assert_fields_differ(bold, "{'displays':[{'text/plain':'<at 0x2>','text/html':'<b>1'}]}", "");
    assert_fields_differ(bold, "{'displays':[{'text/plain':'','text/html':'<b>2'}]}", "displays;");
    assert_fields_differ(bold, "{}", "displays;");
    assert_fields_differ("{}", bold, "");
    assert_fields_differ("{'displays':[{'text/html':'<b id=1>'}]}",
                         "{'displays':[{'text/html':'<b id=2>'}]}", "");
    assert_fields_differ("{'value':'1','displays':[{'text/plain':'1'}]}",
                         "{'value':'2','displays':[{'text/plain':'2'}]}", "value;");
}

TEST(deletions_count_if_they_were_recorded)
{
    assert_fields_differ("{'deleted':['a']}", "{}", "deleted;");
    assert_fields_differ("{'deleted':['a']}", "{'deleted':['a']}", "");
    assert_fields_differ("{}", "{'deleted':['a']}", "");
}

TEST(verdicts_count_if_they_were_recorded)
{
    const char *judged = "{'verdict':'accepted','score':1,'cases':[{'verdict':'accepted'}]}";
    assert_fields_differ("{'cases':[{}]}", judged, "");
    assert_fields_differ(
        judged,
        "{'verdict':'wrong_answer','score':0,'cases':[{'verdict':'accepted','message':''}]}",
        "verdict;score;cases[0].message;");
}

TEST(files_are_matched_by_path)
{
    assert_fields_differ("{'files':[{'path':'b','size':1},{'path':'a','size':2}]}",
                         "{'files':[{'path':'a','size':2},{'path':'b','size':1}]}", "");
    assert_fields_differ("{'files':[{'path':'a','size':2,'omitted':true},{'path':'c'}]}",
                         "{'files':[{'path':'a','size':3,'omitted':true},{'path':'b'}]}",
                         "files/a;files/b;files/c;");
}

TEST(each_case_is_compared)
{
    assert_fields_differ("{'cases':[{'passed':true},{'passed':false,'stdout':'1'},{}]}",
                         "{'cases':[{'passed':true},{'passed':false,'stdout':'2'}]}",
                         "cases;cases[1].stdout;");
}

TEST(every_part_of_how_a_run_ended_counts)
{
    assert_fields_differ("{'status':'ok','exit_code':0,'passed':true}",
                         "{'status':'error','exit_code':137,'signal':'SIGKILL','passed':false,"
                         "'exception':{'type':'E'},'state_lost':true,'stderr':'e'}",
                         "status;exit_code;signal;passed;exception;stderr;state_lost;");
}

TEST(a_missing_member_equals_null_and_a_missing_stream_an_empty_one)
{
    assert_fields_differ("{}", "{'exit_code':null,'stdout':'','files':[],'cases':[]}", "");
}

TEST(binary_output_counts_by_its_bytes_and_shows_as_a_hash)
{
    AUTO_ARENA struct arena arena = {0};
    const char *before = "{'stdout':'?','stdout_base64':'/w=='}";
    const char *after = "{'stdout':'?','stdout_base64':'/g=='}";
    assert_fields_differ(before, before, "");
    assert_string_equal(first_diff(before, after, &arena),
                        "-1 bytes, SHA-256 a8100ae6aa1940d0\n+1 bytes, SHA-256 aa687b58b0e73e2e\n");
}

TEST(a_file_in_a_blob_counts_by_its_hash)
{
    const char *in_blob = "{'files':[{'path':'f','size':1,'blob':"
                          "'ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb'}]}";
    assert_fields_differ(in_blob, in_blob, "");
    assert_fields_differ(in_blob, "{'files':[{'path':'f','size':1,'blob':'00'}]}", "files/f;");
    assert_fields_differ(in_blob, "{'files':[{'path':'f','size':1,'content_base64':'YQ=='}]}", "");
    assert_fields_differ("{'files':[{'path':'f','size':1,'content_base64':'Yg=='}]}", in_blob,
                         "files/f;");
    assert_fields_differ("{'files':[{'path':'f','size':1,'omitted':true}]}", in_blob, "");
}

TEST(a_file_counts_by_its_content_or_else_by_its_size)
{
    AUTO_ARENA struct arena arena = {0};
    const char *with_a = "{'files':[{'path':'f','size':1,'content_base64':'YQ=='}]}";
    const char *with_b = "{'files':[{'path':'f','size':1,'content_base64':'Yg=='}]}";
    assert_string_equal(first_diff(with_a, with_b, &arena), "-a\n+b\n");
    assert_string_equal(first_diff(with_a, "{}", &arena), "-a file of 1 bytes\n+no such file\n");
    assert_string_equal(first_diff("{}", with_a, &arena), "-no such file\n+a file of 1 bytes\n");
    assert_fields_differ(with_a, "{'files':[{'path':'f','size':1,'omitted':true}]}", "");
}

TEST(twenty_differences_are_listed_and_all_are_counted)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf after = {.max = KIB};
    buf_add_text(&after, "{'files':[");
    for (int i = 0; i < 25; i++)
        buf_printf(&after, "%s{'path':'%d'}", i ? "," : "", i);
    buf_add_text(&after, "]}");

    struct span line = compare("{}", buf_text(&after), &arena);

    assert_int_equal(json_count(json_get(line, "differences")), 20);
    assert_json_is(json_get(line, "difference_count"), "25");
}

TEST(the_line_names_the_original_and_its_replay)
{
    AUTO_ARENA struct arena arena = {0};
    assert_json_is(compare("{}", "{'id':'r-1','image':'i'}", &arena),
                   "{'id':'totals','verdict':'same','run':41,'tenant':'acme','replay_id':'r-1',"
                   "'image':'i'}");
    assert_json_is(json_get(compare("{}", "{'value':'1'}", &arena), "verdict"), "'different'");
}

TEST(what_a_wake_lost_is_no_difference)
{
    assert_fields_differ("{'restored':{'not_kept':['a']},'state_lost':true}", "{}", "");
    assert_fields_differ("{}", "{'restored':{'not_kept':['a']},'state_lost':true}", "");
}

TEST(an_entry_counts_by_its_type_mode_and_target_but_not_its_time)
{
#define ENTRY(members) "{'files':[{'path':'a','size':0," members "}]}"
    const char *link = ENTRY("'type':'link','mode':511,'modified':'1','target':'b'");
    assert_fields_differ(link, ENTRY("'type':'link','mode':511,'modified':'2','target':'b'"), "");
    assert_fields_differ(link, ENTRY("'type':'link','mode':511,'target':'c'"), "files/a;");
    assert_fields_differ(link, ENTRY("'type':'link','mode':420,'target':'b'"), "files/a;");
    assert_fields_differ(link, ENTRY("'type':'file','mode':511,'target':'b'"), "files/a;");
    assert_fields_differ(ENTRY("'type':'file'"), ENTRY("'type':'file','mode':420"), "");
}

TEST(a_skipped_run_is_reported_with_its_reason_and_is_not_compared)
{
    AUTO_ARENA struct arena arena = {0};
    struct record original = record_of("{'stdout':'a'}", &arena);
    original.fields[RECORD_SESSION] = span_of("work");
    struct replay_skip skip = skip_because("image_gone", "why");
    struct result_view result = result_view_decode(json_of("{'id':'r-1'}", &arena), &arena);
    AUTO_BUF struct buf unsent = {0};
    AUTO_BUF struct buf sent = {0};

    report_skip(&original, &skip, NULL, &unsent);
    report_skip(&original, &skip, &result, &sent);

    assert_json_is(buf_span(&unsent),
                   "{'id':'totals','verdict':'skipped','run':41,'tenant':'acme','session':'work',"
                   "'reason':'image_gone','message':'why'}");
    assert_json_is(json_get(buf_span(&sent), "replay_id"), "'r-1'");
    assert_null(json_get(buf_span(&sent), "differences").data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(who_ran_it_and_how_fast_is_no_difference),
        cmocka_unit_test(data_counts_to_the_last_digit_but_not_by_key_order),
        cmocka_unit_test(displays_count_but_for_what_differs_in_each_run),
        cmocka_unit_test(deletions_count_if_they_were_recorded),
        cmocka_unit_test(verdicts_count_if_they_were_recorded),
        cmocka_unit_test(files_are_matched_by_path),
        cmocka_unit_test(each_case_is_compared),
        cmocka_unit_test(every_part_of_how_a_run_ended_counts),
        cmocka_unit_test(a_missing_member_equals_null_and_a_missing_stream_an_empty_one),
        cmocka_unit_test(binary_output_counts_by_its_bytes_and_shows_as_a_hash),
        cmocka_unit_test(a_file_in_a_blob_counts_by_its_hash),
        cmocka_unit_test(a_file_counts_by_its_content_or_else_by_its_size),
        cmocka_unit_test(twenty_differences_are_listed_and_all_are_counted),
        cmocka_unit_test(the_line_names_the_original_and_its_replay),
        cmocka_unit_test(what_a_wake_lost_is_no_difference),
        cmocka_unit_test(an_entry_counts_by_its_type_mode_and_target_but_not_its_time),
        cmocka_unit_test(a_skipped_run_is_reported_with_its_reason_and_is_not_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
