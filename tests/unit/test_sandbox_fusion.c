/* JSON is written with single quotes here, which with_quotes turns into double ones. */
#include "tests/unit/support.h"

#include "gateway/api/sandbox_fusion/from_result.h"
#include "gateway/api/sandbox_fusion/jupyter_cell.h"

#define INTERPRETED "{'language':'python','fetch':[]}"
#define COMPILED "{'language':'cpp','fetch':[]}"

static struct arena arena;

static int free_arena(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

static const char *with_quotes(const char *text)
{
    return with_double_quotes(text, &arena);
}

static struct result_view decode(const char *result)
{
    return result_view_decode(span_of(with_quotes(result)), &arena);
}

static const char *take_text(struct buf buf)
{
    const char *text = arena_copy(&arena, buf_span(&buf));
    buf_free(&buf);
    return text;
}

static enum fusion_answer answer_for(const char *result)
{
    struct result_view view = decode(result);
    return fusion_answer_for(&view);
}

static const char *outcome_of(const char *result, const char *route_state)
{
    struct result_view view = decode(result);
    struct buf out = {.max = 4 * KIB};
    fusion_write_outcome(&view, span_of(with_quotes(route_state)), &out, NULL);
    return take_text(out);
}

static void assert_has(const char *json, const char *part)
{
    assert_contains(json, with_quotes(part));
}

TEST(a_program_that_ran_or_broke_the_policy_gets_its_outcome)
{
    static const char *const results[] = {
        "{'status':'ok','exit_code':0}",
        "{'status':'error','exit_code':3}",
        "{'status':'compile_error','exit_code':1}",
        "{'status':'timeout','exit_code':124}",
        "{'status':'memory_limit','exit_code':137}",
        "{'status':'rejected','exit_code':null,'error':{'code':'policy_violation'}}",
    };
    for (size_t i = 0; i < ARRAY_LEN(results); i++)
        assert_int_equal(answer_for(results[i]), FUSION_OUTCOME);
}

TEST(a_program_that_could_not_run_has_not_failed)
{
    static const char *const results[] = {
        "{'status':'timeout','exit_code':null}",
        "{'status':'cancelled','exit_code':137}",
        "{'status':'rejected','exit_code':null,'error':{'code':'not_granted'}}",
        "{'status':'system_error','exit_code':null,'error':{'code':'image_unavailable'}}",
        "{'status':'novel','exit_code':0}",
    };
    for (size_t i = 0; i < ARRAY_LEN(results); i++)
        assert_int_equal(answer_for(results[i]), FUSION_SANDBOX_ERROR);
}

TEST(a_transient_fault_is_tried_again)
{
    assert_int_equal(answer_for("{'status':'system_error','error':{'code':'host_overloaded'}}"),
                     FUSION_TRY_AGAIN);
}

TEST(a_success_has_the_programs_time_without_its_wait_for_a_cpu)
{
    const char *outcome = outcome_of("{'id':'a','status':'ok','exit_code':0,'worker':'w',"
                                     "'usage':{'wall_ms':900,'cpu_ms':250,'cpu_wait_ms':400},"
                                     "'stdout':'hi\\n','stderr':'','files':[],'truncated':[]}",
                                     INTERPRETED);

    assert_string_equal(outcome,
                        with_quotes("{'status':'Success','message':'','compile_result':null,"
                                    "'run_result':{'status':'Finished','execution_time':0.5,"
                                    "'cpu_time':0.25,'return_code':0,'stdout':'hi\\n','stderr':''},"
                                    "'executor_pod_name':'w','files':{},'id':'a'}"));
}

TEST(only_a_timeout_has_no_return_code)
{
    const char *timeout = outcome_of("{'status':'timeout','exit_code':124}", INTERPRETED);
    const char *refused = outcome_of(
        "{'status':'rejected','exit_code':null,'error':{'message':'why'},'stderr':''}", COMPILED);

    assert_has(timeout, "{'status':'Failed'");
    assert_has(timeout, "'run_result':{'status':'TimeLimitExceeded'");
    assert_has(timeout, "'return_code':null");
    assert_has(refused, "'compile_result':null,'run_result':{'status':'Error'");
    assert_has(refused, "'return_code':1");
    assert_has(refused, "'stderr':'why'");
}

TEST(a_compiler_that_fails_leaves_no_run)
{
    const char *slow = outcome_of(
        "{'status':'compile_error','exit_code':124,'error':{'code':'compile_timeout'}}", COMPILED);
    const char *crashed = outcome_of("{'status':'error','exit_code':139,'compile':{'stdout':'',"
                                     "'stderr':'warning','usage':{'wall_ms':500,'cpu_ms':250}}}",
                                     COMPILED);

    assert_has(slow, "'compile_result':{'status':'TimeLimitExceeded'");
    assert_has(slow, "'run_result':null");
    assert_has(crashed, "'compile_result':{'status':'Finished','execution_time':0.5,"
                        "'cpu_time':0.25,'return_code':0,'stdout':'','stderr':'warning'}");
    assert_has(crashed, "'return_code':139");
}

TEST(a_compile_error_is_also_the_run_where_clients_expect_no_compiler)
{
    assert_has(outcome_of("{'status':'compile_error','exit_code':1}", "{'language':'go_test'}"),
               "'run_result':{'status':'Finished'");
}

TEST(tests_that_did_not_pass_have_failed_whatever_the_exit_code)
{
    static const char *const modes[] = {"pytest", "go_test", "junit", "jest"};
    for (size_t i = 0; i < ARRAY_LEN(modes); i++) {
        const char *outcome = outcome_of(
            "{'status':'ok','exit_code':0,'passed':false,'verdict':'runtime_error','tests':[]}",
            arena_printf(&arena, "{'language':'%s'}", modes[i]));
        assert_has(outcome, "{'status':'Failed'");
        assert_has(outcome, "'return_code':1");
    }
}

static const char *cell_of(const char *turn)
{
    struct result_view view = decode(turn);
    struct buf out = {.max = 4 * KIB};
    fusion_put_cell(&out, &view);
    return take_text(out);
}

TEST(a_cell_has_its_whole_traceback_apart_from_what_it_printed)
{
    const char *cell =
        cell_of("{'status':'error','exit_code':1,'exception':{'type':'B','message':'b','traceback':"
                "'Traceback (most recent call last):\\nA\\nB: b\\n'},'stderr':'own\\n'}");

    assert_has(cell, "'stderr':'own\\n'");
    assert_has(cell,
               "'ename':'B','evalue':'b','traceback':['Traceback (most recent call last):','A'");
    assert_has(cell, "'B: b']");
    assert_has(cell_of("{'status':'error','exit_code':3,'stderr':''}"),
               "'SystemExit','evalue':'3'");
}

TEST(a_cut_is_told)
{
    assert_has(outcome_of("{'status':'ok','exit_code':0,'truncated':['stdout']}", INTERPRETED),
               "were cut");
}

TEST(a_fetched_file_is_the_changed_one_or_else_the_one_that_was_sent)
{
    const char *outcome = outcome_of(
        "{'status':'ok','exit_code':0,'deleted':['gone'],"
        "'files':[{'path':'changed','content_base64':'bmV3'},{'path':'large','omitted':true}]}",
        "{'fetch':[{'name':'./changed','path':'changed','given':'b2xk'},"
        "{'name':'same','path':'same','given':'b2xk'},{'name':'gone','path':'gone','given':'b2xk'},"
        "{'name':'large','path':'large','given':'b2xk'},{'name':'no','path':'no','given':null}]}");

    assert_has(outcome, "'files':{'./changed':'bmV3','same':'b2xk'}");
}

TEST(a_sandbox_error_names_a_worker_only_if_it_comes_from_a_result)
{
    struct result_view result =
        decode("{'id':'a','status':'invalid','worker':'w','error':{'message':'why'}}");
    struct http_error invalid = http_error_of_invalid_result(&result, false);
    struct http_error stopping = {.status = 503, .code = "stopping", .message = "why"};

    assert_has(take_text(fusion_sandbox_error_of_http_error(&invalid)),
               "'executor_pod_name':'w','files':{},'id':'a'");
    assert_string_equal(take_text(fusion_sandbox_error_of_http_error(&stopping)),
                        with_quotes("{'status':'SandboxError','message':'why',"
                                    "'compile_result':null,'run_result':null,"
                                    "'executor_pod_name':null,'files':{},'id':null}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_that_ran_or_broke_the_policy_gets_its_outcome),
        cmocka_unit_test(a_program_that_could_not_run_has_not_failed),
        cmocka_unit_test(a_transient_fault_is_tried_again),
        cmocka_unit_test(a_success_has_the_programs_time_without_its_wait_for_a_cpu),
        cmocka_unit_test(only_a_timeout_has_no_return_code),
        cmocka_unit_test(a_compiler_that_fails_leaves_no_run),
        cmocka_unit_test(a_compile_error_is_also_the_run_where_clients_expect_no_compiler),
        cmocka_unit_test(tests_that_did_not_pass_have_failed_whatever_the_exit_code),
        cmocka_unit_test(a_cell_has_its_whole_traceback_apart_from_what_it_printed),
        cmocka_unit_test(a_cut_is_told),
        cmocka_unit_test(a_fetched_file_is_the_changed_one_or_else_the_one_that_was_sent),
        cmocka_unit_test(a_sandbox_error_names_a_worker_only_if_it_comes_from_a_result),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
