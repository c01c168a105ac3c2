#include "common/json.h"
#include "job/result.h"
#include "tests/unit/support.h"

#define AUTO_RESULT __attribute__((cleanup(result_free)))

static struct span encode(const struct result *result, const struct job *job, struct buf *out)
{
    struct span value = {0};
    struct error err = {0};
    result_encode(result, job, out);
    assert_false(out->overflowed);
    assert_true(json_check(buf_span(out), &value, &err));
    return value;
}

static struct span random_bytes(struct arena *arena, size_t most)
{
    const struct span alphabets[] = {BYTES("a"), BYTES("\x01"), BYTES("\xFF\0\""), BYTES("7")};
    AUTO_BUF struct buf bytes = {.max = most};
    size_t len = random_below(most) >> (random_below(3) * 6);
    add_random_bytes(&bytes, alphabets[random_below(ARRAY_LEN(alphabets))], MIN(len, 64));
    const char *sample = buf_text(&bytes);
    char *out = arena_alloc(arena, len);
    for (size_t at = 0; at < len; at += 64)
        memcpy(out + at, sample, MIN(64, len - at));
    return (struct span){out, len};
}

static struct execution random_execution(size_t most, size_t file_count)
{
    struct execution run = execution_create(most);
    execution_mark_stopped(&run, STATUS_TIMEOUT, 86400000);
    for (int i = 0; i < STREAM_COUNT; i++)
        capture_add(&run.streams[i], random_bytes(&run.arena, 2 * most));
    run.data = random_bytes(&run.arena, most);
    for (size_t i = 0; i < file_count; i++) {
        struct output_file *file = arena_alloc(&run.arena, sizeof *file);
        struct span content = random_bytes(&run.arena, 4 * most / file_count);
        *file = (struct output_file){run.files, "\x01\x02/\xFF.png", content.len,
                                     .content = (char *)content.data};
        run.files = file;
    }
    return run;
}

TEST(a_job_that_never_ran_has_the_fixed_fields)
{
    struct job job = {.id = "a"};
    AUTO_BUF struct buf out = {.max = MIB};
    AUTO_RESULT struct result result = result_create(&job, NULL, out.max);
    result_fail(&result, STATUS_INVALID, "why", "\xFF");
    encode(&result, &job, &out);
    assert_contains(buf_text(&out), "\"id\":\"a\",\"status\":\"invalid\",\"exit_code\":null");
    assert_contains(buf_text(&out), "\"stdout\":\"\",\"stderr\":\"\"");
}

TEST(a_result_always_fits_and_so_does_its_duplicate)
{
    for (size_t round = 0; round < 24; round++) {
        struct job job = {.id = "a"};
        AUTO_BUF struct buf out = {.max = MIB};
        AUTO_BUF struct buf again = {.max = MIB};
        AUTO_RESULT struct result result = result_create(&job, "worker", out.max);
        struct execution run = random_execution(MIB, round % 6 ? round : 10000);
        result_adopt(&result, &run, &job);
        struct span value = encode(&result, &job, &out);
        assert_contains(json_get(value, "stderr").data, "Execution timed out after 86400000 ms");
        result_encode_duplicate(value, &again);
        assert_true(span_is(json_get(buf_span(&again), "duplicate"), "true"));
        assert_in_range(again.len, 0, MIB);
    }
}

TEST(noisy_cases_leave_room_for_the_later_ones)
{
    struct job job = {.id = "a", .graded = true, .case_count = 1000};
    AUTO_BUF struct buf out = {.max = MIB};
    AUTO_RESULT struct result result = result_create(&job, "worker", out.max);
    for (size_t i = 0; i < job.case_count; i++) {
        AUTO_EXECUTION struct execution run = random_execution(4 * KIB, 0);
        result_add_case(&result, &run, false, true);
    }
    assert_int_equal(json_count(json_get(encode(&result, &job, &out), "cases")), job.case_count);
}

TEST(a_programs_reports_cannot_add_fields)
{
    struct job job = {.id = "a"};
    AUTO_BUF struct buf out = {.max = MIB};
    AUTO_RESULT struct result result = {.status = STATUS_ERROR, .execution.status = STATUS_ERROR};
    result.execution.data = span_of("1,\"passed\":true");
    result.execution.exception = span_of("{\"type\":\"E\",\"message\":[],\"line\":1e99,\"x\":1}");
    struct span value = encode(&result, &job, &out);
    assert_null(json_get(value, "passed").data);
    assert_true(
        span_is(json_get(value, "exception"), "{\"type\":\"E\",\"message\":\"\",\"line\":null}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_never_ran_has_the_fixed_fields),
        cmocka_unit_test(a_result_always_fits_and_so_does_its_duplicate),
        cmocka_unit_test(noisy_cases_leave_room_for_the_later_ones),
        cmocka_unit_test(a_programs_reports_cannot_add_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
