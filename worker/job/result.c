#include "job/result.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/json_write.h"
#include "job/file_spool.h"

enum { TIMEOUT_EXIT_CODE = 124 };
enum { CASE_BYTES = 256 }; /* Without its name, its message and its streams. */

struct execution execution_create(size_t output_bytes)
{
    return (struct execution){
        .streams = {capture_create(output_bytes), capture_create(output_bytes)}};
}

void execution_free(struct execution *execution)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        capture_free(&execution->streams[i]);
    buf_free(&execution->output_order);
    file_spool_free(execution->spool);
    execution->spool = NULL;
    arena_free(&execution->arena);
}

void execution_mark_stopped(struct execution *execution, enum status why, uint32_t timeout_ms)
{
    execution->ran = true;
    execution->status = why;
    execution->timeout_ms = timeout_ms;
    execution->signal = why == STATUS_TIMEOUT ? 0 : SIGKILL;
    execution->exit_code = why == STATUS_TIMEOUT ? TIMEOUT_EXIT_CODE : 128 + SIGKILL;
}

bool execution_timed_out(const struct execution *execution)
{
    return execution->status == STATUS_TIMEOUT ||
           (execution->status == STATUS_COMPILE_ERROR && execution->exit_code == TIMEOUT_EXIT_CODE);
}

uint64_t usage_own_us(struct usage usage)
{
    return usage.wall_us - usage.wait_us;
}

int64_t usage_ms(uint64_t duration_us)
{
    return (int64_t)((duration_us + 500) / 1000);
}

size_t result_case_least_bytes(const struct job_case *test)
{
    AUTO_BUF struct buf name = {.max = SIZE_MAX};
    if (test->name)
        json_put_text(&name, "name", test->name);
    return CASE_BYTES + name.len;
}

static size_t cases_least_bytes(const struct job *job)
{
    size_t bytes = 0;
    for (size_t i = 0; job->cases && i < job->case_count; i++)
        bytes += result_case_least_bytes(&job->cases[i]);
    return bytes;
}

static size_t cases_max_bytes(size_t max_bytes)
{
    return max_bytes / 2;
}

bool result_has_room_for_cases(const struct job *job, size_t max_bytes)
{
    return cases_least_bytes(job) <= cases_max_bytes(max_bytes);
}

struct result result_create(const struct job *job, const char *worker, size_t max_bytes)
{
    return (struct result){
        .worker = worker,
        .cases.max = cases_max_bytes(max_bytes),
        .tests.max = max_bytes / 2,
        .cases_left = job->case_count,
        .case_bytes_owed = cases_least_bytes(job),
    };
}

void result_free(struct result *result)
{
    execution_free(&result->execution);
    buf_free(&result->process.list);
    buf_free(&result->cases);
    buf_free(&result->tests);
    buf_free(&result->compile);
    buf_free(&result->live_input);
}

void result_fail(struct result *result, enum status status, const char *code, const char *format,
                 ...)
{
    result->status = status;
    result->error_code = code;
    result->error_reason = NULL;
    result->passed = false;
    va_list args;
    va_start(args, format);
    vsnprintf(result->error_message, sizeof result->error_message, format, args);
    va_end(args);
}

void result_cancel(struct result *result)
{
    result_fail(result, STATUS_CANCELLED, "cancelled",
                "the job was cancelled; to run it, send it with a new id");
}

void result_fail_starved(struct result *result)
{
    result_fail(result, STATUS_SYSTEM_ERROR, "host_overloaded",
                "other work on the worker's host kept the program from the CPUs; send it again, "
                "and have the operator lighten that host");
}

void result_fail_input_lost(struct result *result, const char *cause)
{
    result_fail(result, STATUS_SYSTEM_ERROR, "input_lost",
                "the live job could not go on: %s. Send it again, with all of its input", cause);
}

bool result_compiler_timed_out(const struct result *result)
{
    return result->status == STATUS_COMPILE_ERROR && execution_timed_out(&result->execution);
}

bool result_has_exit_code(const struct result *result)
{
    return result->execution.ran && !result->process.running;
}

enum verdict result_verdict(const struct result *result, const struct job *job)
{
    enum verdict by_status = verdict_of_status(result->status);
    if (!job->graded || by_status == VERDICT_NONE)
        return VERDICT_NONE;
    if (result->verdict != VERDICT_NONE && by_status != VERDICT_COMPILE_ERROR)
        return result->verdict;
    return by_status == VERDICT_ACCEPTED && !result->passed ? VERDICT_NONE : by_status;
}

void result_adopt(struct result *result, struct execution *execution, const struct job *job)
{
    execution_free(&result->execution);
    result->execution = *execution;
    *execution = (struct execution){0};

    enum status status = result->execution.status;
    const char *code = status_name(status);
    result->status = status;
    if (status == STATUS_TIMEOUT && result->execution.out_of_cpu_time)
        result_fail(result, status, "cpu_limit",
                    "the program used over %u ms of CPU time; make it faster, or raise "
                    "limits.cpu_ms",
                    result->execution.cpu_limit_ms);
    else if (status == STATUS_TIMEOUT)
        result_fail(result, status, code,
                    "the program ran for %u ms and was stopped; make it faster, or raise "
                    "limits.timeout_ms",
                    result->execution.timeout_ms);
    else if (status == STATUS_MEMORY_LIMIT)
        result_fail(result, status, code,
                    "the program needed more than %u MB, counting its files; use less, or raise "
                    "limits.memory_mb",
                    job->limits.memory_mb);
    else if (status == STATUS_CANCELLED)
        result_cancel(result);
    else if (result_compiler_timed_out(result))
        result_fail(result, status, "compile_timeout",
                    "the compiler took over %u ms; simplify the code, or raise "
                    "compile_timeout_ms",
                    result->execution.timeout_ms);
    else if (status == STATUS_COMPILE_ERROR && result->execution.signal == SIGKILL)
        result_fail(result, status, code,
                    "the compiler ran out of memory; raise limits.memory_mb, or have the operator "
                    "raise compile.memory_mb");
    else if (status == STATUS_COMPILE_ERROR)
        result_fail(result, status, code, "the compiler refused the code; stderr has its words");
}
