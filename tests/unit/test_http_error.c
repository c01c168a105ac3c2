#include "tests/unit/support.h"

#include "gateway/http_error.h"

static struct arena arena;

static int free_arena(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

static struct result_view failed(const char *status, const char *code)
{
    char json[256];
    text_format(json, sizeof json,
                "{\"id\":\"a\",\"status\":\"%s\",\"error\":{\"code\":\"%s\",\"message\":\"why\"}}",
                status, code);
    return result_view_decode(span_of(arena_copy(&arena, span_of(json))), &arena);
}

static unsigned status_of_invalid(const char *code, bool is_session_step)
{
    struct result_view result = failed("invalid", code);
    return http_error_of_invalid_result(&result, is_session_step).status;
}

static bool is_transient(const char *status, const char *code)
{
    struct result_view result = failed(status, code);
    return result_is_transient_fault(&result);
}

TEST(an_invalid_result_gets_its_http_status_from_its_code)
{
    assert_int_equal(status_of_invalid("session_not_found", true), 404);
    assert_int_equal(status_of_invalid("session_expired", true), 404);
    assert_int_equal(status_of_invalid("session_lost", true), 404);
    assert_int_equal(status_of_invalid("id_conflict", false), 409);
    assert_int_equal(status_of_invalid("result_erased", false), 409);
    assert_int_equal(status_of_invalid("too_large", false), 413);
    assert_int_equal(status_of_invalid("too_large", true), 413);
}

TEST(any_other_code_is_a_bad_request_or_a_conflict_with_the_session)
{
    assert_int_equal(status_of_invalid("invalid_job", false), 400);
    assert_int_equal(status_of_invalid("invalid_job", true), 409);
}

TEST(a_protocol_gets_an_invalid_result_in_parts_and_whole)
{
    struct result_view result = failed("invalid", "invalid_job");

    struct http_error error = http_error_of_invalid_result(&result, false);

    assert_string_equal(error.code, "invalid_job");
    assert_string_equal(error.message, "why");
    assert_string_equal(error.job_id, "a");
    assert_ptr_equal(error.result, &result);
}

TEST(a_bad_request_is_400_unless_it_is_too_large)
{
    struct error invalid = {.code = ERR_INVALID, .message = "why"};
    struct error large = {.code = ERR_TOO_LARGE};

    assert_int_equal(http_error_of_bad_request(&invalid).status, 400);
    assert_string_equal(http_error_of_bad_request(&invalid).message, "why");
    assert_int_equal(http_error_of_bad_request(&large).status, 413);
}

TEST(the_databases_message_reaches_the_client_only_for_a_conflict)
{
    struct error away = {.code = ERR_UNAVAILABLE, .message = "cannot reach db.internal"};
    struct error taken = {.code = ERR_CONFLICT, .message = "the id is taken"};

    assert_int_equal(http_error_of_database(&away, "a").status, 503);
    assert_null(strstr(http_error_of_database(&away, "a").message, "db.internal"));
    assert_int_equal(http_error_of_database(&taken, "a").status, 409);
    assert_string_equal(http_error_of_database(&taken, "a").message, "the id is taken");
}

TEST(a_fault_is_transient_unless_it_would_come_again)
{
    assert_true(is_transient("system_error", "audit_failed"));
    assert_true(is_transient("dependency_error", "index_unavailable"));
    assert_false(is_transient("system_error", "image_unavailable"));
    assert_false(is_transient("system_error", "interpreter_missing"));
    assert_false(is_transient("system_error", "too_many_deliveries"));
    assert_false(is_transient("timeout", "timeout"));
}

TEST(a_status_from_a_newer_worker_is_not_transient)
{
    assert_false(is_transient("novel", "novel"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_invalid_result_gets_its_http_status_from_its_code),
        cmocka_unit_test(any_other_code_is_a_bad_request_or_a_conflict_with_the_session),
        cmocka_unit_test(a_protocol_gets_an_invalid_result_in_parts_and_whole),
        cmocka_unit_test(a_bad_request_is_400_unless_it_is_too_large),
        cmocka_unit_test(the_databases_message_reaches_the_client_only_for_a_conflict),
        cmocka_unit_test(a_fault_is_transient_unless_it_would_come_again),
        cmocka_unit_test(a_status_from_a_newer_worker_is_not_transient),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
