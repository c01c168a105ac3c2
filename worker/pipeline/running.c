/* Runs a job, and decides whose fault it is when the sandbox fails. */
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "pipeline/attempt.h"
#include "pipeline/grading.h"

enum { MAX_SANDBOXES_LOST = 3 };

static bool run_once(struct performance *performance, struct result *result, struct error *err)
{
    const struct job *job = performance->job;
    AUTO_EXECUTION struct execution execution = execution_create(job->limits.output_bytes);
    struct program_input input = {.timeout_ms = job->limits.timeout_ms,
                                  .stdin_bytes = job->stdin_bytes};
    bool compiled = false;
    if (!performance_run(performance, &input, &execution, &compiled, err))
        return false;
    result_adopt(result, &execution, job);
    return true;
}

static void report_delivery_timeout(struct passage *passage)
{
    result_fail(&passage->result, STATUS_SYSTEM_ERROR, "delivery_timeout",
                "the job did not end within worker.delivery_timeout_s (%u) of its delivery; "
                "send it again",
                passage->config->worker.delivery_timeout_s);
}

static void blame_for_sandbox(struct passage *passage)
{
    const struct job *job = passage->job;
    struct result *result = &passage->result;
    struct error *err = passage->err;
    struct error cause = *err;
    if (fd_wait_readable(passage->ticket->cancel_fd, 0)) {
        result_cancel(result);
    } else if (cause.code == ERR_NO_MEMORY) {
        result_fail(result, STATUS_MEMORY_LIMIT, "memory_limit",
                    "%u MB is too little for %s and the job's files; raise limits.memory_mb",
                    job->limits.memory_mb, job->language->name);
    } else if (cause.code == ERR_NOT_FOUND) {
        result_fail(result, STATUS_SYSTEM_ERROR, "interpreter_missing",
                    "the image %s cannot run %s: %s. Use an image that has it",
                    job->image ?: job->language->image, job->language->name, cause.message);
    } else if (!docker_ping(passage->pipeline->runner.engine.docker, err)) {
        passage->verdict = VERDICT_NO_ENGINE;
    } else if (clock_left_ms(passage->ticket->deadline_ms) == 0) {
        report_delivery_timeout(passage);
    } else if (++passage->ticket->sandboxes_lost < MAX_SANDBOXES_LOST) {
        log_warn("%sthe job starts again: %s",
                 passage->performance.starved ? "" : "the sandbox failed, so ", cause.message);
        passage->pipeline->stats.retries++;
        images_refresh(passage->pipeline->runner.images); /* Its image may have been removed. */
        passage->verdict = VERDICT_RETRY;
    } else if (passage->performance.starved) {
        result_fail_starved(result);
    } else {
        result_fail(result, STATUS_SYSTEM_ERROR, "sandbox_failed",
                    "the sandbox failed %d times: %s. Send the job again, and if it goes on, run "
                    "`sandq doctor` on the worker's host",
                    MAX_SANDBOXES_LOST, cause.message);
    }
}

static bool was_cut_short(const struct result *result)
{
    return result->status == STATUS_TIMEOUT || result_compiler_timed_out(result) ||
           result->cases_out_of_time;
}

/* What the delivery's deadline stopped is not the program's doing, and must not bind its id. */
static void excuse_early_timeout(struct passage *passage)
{
    if (was_cut_short(&passage->result) && clock_left_ms(passage->ticket->deadline_ms) == 0)
        report_delivery_timeout(passage);
}

/* A session's step never starts again, since part of it may have run. */
static void lose_session(struct passage *passage)
{
    sessions_end(passage->pipeline->runner.sessions, passage->session, SESSION_LOST);
    passage->session = NULL;
    result_fail(&passage->result, STATUS_INVALID, "session_lost",
                "the session \"%s\" was lost with its container (%s); open it with session.open",
                passage->job->session, passage->err->message);
}

bool passage_lose_sandbox(struct passage *passage)
{
    if (passage->err->code == ERR_CONFLICT && *passage->packages.key && !passage->session)
        cache_discard(passage->pipeline->runner.cache, &passage->packages);
    (passage->session ? lose_session : blame_for_sandbox)(passage);
    return false;
}

bool step_lease(struct passage *passage)
{
    const struct job *job = passage->job;
    struct performance *performance = &passage->performance;
    *performance = (struct performance){
        .runner = &passage->pipeline->runner,
        .job = job,
        .spec = &passage->spec,
        .deadline_ms = passage->ticket->deadline_ms,
        .order.cancel_fd = passage->ticket->cancel_fd,
        .cpu = {.queue = passage->pipeline->runner.cpu_queue, .bulk = passage->ticket->bulk},
        .leasing_us = performance->leasing_us,
    };
    text_format(passage->result.image, sizeof passage->result.image, "%s", passage->spec.image.id);
    AUTO_EXECUTION struct execution compiler = execution_create(job->limits.output_bytes);
    if (!performance_prepare(performance, &compiler, passage->err))
        return passage_lose_sandbox(passage);
    if (performance->staged)
        return true;
    result_adopt(&passage->result, &compiler, job);
    excuse_early_timeout(passage);
    return false;
}

static void complete_order(struct passage *passage, struct run_order *order)
{
    const struct job *job = passage->job;
    if (job->network == NETWORK_ALLOW_LIST)
        passage->gate = gate_create(job->hosts, passage->config->access.private_addresses);
    order->gate = passage->gate;
    order->options = inspection_run_options(passage);
    order->secret_variables = passage->secrets.variables;
    order->secret_values = passage->secrets.values;
    order->live = passage_begin_stream(passage);
}

bool step_run(struct passage *passage)
{
    struct performance *performance = &passage->performance;
    complete_order(passage, &performance->order);
    openings_describe(passage);
    bool ran =
        (passage->job->graded ? grade : run_once)(performance, &passage->result, passage->err);
    histogram_add(&passage->pipeline->stats.stages[STAGE_LEASE], performance->leasing_us);
    passage->stage_began_us += performance->leasing_us;
    passage_end_stage(passage, STAGE_RUN);
    if (!ran)
        return passage_lose_sandbox(passage);
    excuse_early_timeout(passage);
    provision_excuse_outage(passage);
    return true;
}
