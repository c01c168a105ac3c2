#include "replay/compare.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "common/json.h"
#include "common/json_write.h"

/* The results are written with ' for ". */
static struct span json_of(const char *text, struct arena *arena)
{
    char *copy = arena_copy(arena, span_of(text));
    for (char *at = copy; *at; at++)
        if (*at == '\'')
            *at = '"';
    struct span value = {0};
    struct error err = {0};
    assert_true(json_check(span_of(copy), &value, &err));
    return value;
}

static void assert_fields_differ(const char *before, const char *after, const char *expected)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf out = {.max = MAX_DIFFERENCES_BYTES};
    json_open_array(&out, NULL);
    size_t count = compare_results(json_of(before, &arena), json_of(after, &arena), &out);
    json_close_array(&out);

    AUTO_BUF struct buf fields = {.max = KIB};
    for (struct json_members it = {.rest = buf_span(&out)}; json_next(&it);)
        buf_printf(&fields, "%s;", json_string(json_get(it.value, "field"), &arena).data);
    assert_string_equal(buf_text(&fields), expected);
    assert_int_equal(count, json_count(buf_span(&out)));
}

static void who_ran_it_and_how_fast_is_no_difference(void **state)
{
    (void)state;
    assert_fields_differ("{'id':'a','worker':'w','image':'i','usage':{'wall_ms':1},'findings':[]}",
                         "{'id':'b','worker':'v','image':'j','usage':{'wall_ms':2}}", "");
}

static void data_counts_to_the_last_digit_but_not_by_key_order(void **state)
{
    (void)state;
    assert_fields_differ("{'data':{'a':1,'b':[2]}}", "{'data':{'b':[2],'a':1}}", "");
    assert_fields_differ("{'data':[1,2]}", "{'data':[2,1]}", "data;");
    assert_fields_differ("{'data':9007199254740992}", "{'data':9007199254740993}", "data;");
    assert_fields_differ("{}", "{'data':0,'value':'0'}", "data;value;");
}

static void deletions_count_if_they_were_recorded(void **state)
{
    (void)state;
    assert_fields_differ("{'deleted':['a']}", "{}", "deleted;");
    assert_fields_differ("{'deleted':['a']}", "{'deleted':['a']}", "");
    assert_fields_differ("{}", "{'deleted':['a']}", "");
}

static void files_are_matched_by_path(void **state)
{
    (void)state;
    assert_fields_differ("{'files':[{'path':'b','size':1},{'path':'a','size':2}]}",
                         "{'files':[{'path':'a','size':2},{'path':'b','size':1}]}", "");
    assert_fields_differ("{'files':[{'path':'a','size':2,'omitted':true},{'path':'c'}]}",
                         "{'files':[{'path':'a','size':3,'omitted':true},{'path':'b'}]}",
                         "files/a;files/b;files/c;");
}

static void each_case_is_compared(void **state)
{
    (void)state;
    assert_fields_differ("{'cases':[{'passed':true},{'passed':false,'stdout':'1'},{}]}",
                         "{'cases':[{'passed':true},{'passed':false,'stdout':'2'}]}",
                         "cases;cases[1].stdout;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(who_ran_it_and_how_fast_is_no_difference),
        cmocka_unit_test(data_counts_to_the_last_digit_but_not_by_key_order),
        cmocka_unit_test(deletions_count_if_they_were_recorded),
        cmocka_unit_test(files_are_matched_by_path),
        cmocka_unit_test(each_case_is_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
