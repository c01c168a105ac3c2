#include "common/json_write.h"
#include "job/displays.h"
#include "job/secret_encodings.h"
#include "job/secret_mask.h"
#include "tests/unit/support.h"

enum completeness { CUT, WHOLE };

static void assert_put(const struct execution *execution, size_t space, const char *expected,
                       enum completeness completeness)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf out = {.max = MIB};
    json_open_object(&out, NULL);
    assert_int_equal(displays_put(&out, execution, space), completeness == WHOLE);
    json_close_object(&out);
    assert_true(json_equal(json_get(buf_span(&out), "displays"), json_of(expected, &arena)));
}

static void assert_report(const char *report, size_t space, const char *expected,
                          enum completeness completeness)
{
    AUTO_ARENA struct arena arena = {0};
    struct execution execution = {.displays = span_of(with_double_quotes(report, &arena))};
    assert_put(&execution, space, expected, completeness);
}

TEST(a_value_is_the_display_of_a_turn_that_reports_none)
{
    assert_put(&(struct execution){.value = span_of("1")}, KIB, "[{'text/plain':'1'}]", WHOLE);
    assert_put(&(struct execution){.value = span_of("1")}, 20, NULL, CUT);
    assert_put(&(struct execution){0}, 0, NULL, WHOLE);
}

TEST(what_is_malformed_is_left_out)
{
    const char *sound = "[{'text/plain':'a','application/vnd.a+json':{'b':[1]}}]";
    assert_report(sound, KIB, sound, WHOLE);
    assert_report("[{'text/plain':'a'},null]", KIB, "[{'text/plain':'a'}]", CUT);
    assert_report("[{'text/html':[],'a':'','a/b c':'','a/b':''}]", KIB, "[{'a/b':''}]", CUT);
    assert_report("[{'text/plain':'a'}", KIB, NULL, CUT);
    assert_report("{'a':{'text/plain':'a'}}", KIB, NULL, CUT);
    assert_report("", KIB, NULL, CUT);
}

TEST(one_that_does_not_fit_keeps_its_text_and_leaves_room_for_the_next)
{
    const char *report = "[{'text/plain':'a','text/html':'<p>far more than there is room for'},"
                         "{'text/html':'b'}]";
    assert_report(report, 60, "[{'text/plain':'a'},{'text/html':'b'}]", CUT);
}

TEST(a_secret_is_masked_in_html_and_inside_an_image)
{
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    struct arena *arena = &execution.arena;
    const char *secret = "a<b&c-d";
    execution.displays =
        json_of("[{'text/html':'<td>a&lt;b&amp;c-d','image/png':'UE5HYTxiJmMtZCE='}]", arena);

    mask_reports(secret_encodings_of((struct strings){.items = &secret, .count = 1}, arena), false,
                 &execution);

    assert_put(&execution, KIB, "[{'text/html':'<td>***','image/png':'UE5HKioqKioqKiE='}]", WHOLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_the_display_of_a_turn_that_reports_none),
        cmocka_unit_test(what_is_malformed_is_left_out),
        cmocka_unit_test(one_that_does_not_fit_keeps_its_text_and_leaves_room_for_the_next),
        cmocka_unit_test(a_secret_is_masked_in_html_and_inside_an_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
