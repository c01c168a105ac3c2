/* Runs a job, and decides whose fault it is when the sandbox fails. */
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "pipeline/attempt.h"
#include "pipeline/grading.h"

enum { MAX_SANDBOXES_LOST = 3 };

static bool run_once(struct lease *lease, struct result *result, struct error *err)
{
    const struct job *job = lease->job;
    AUTO_EXECUTION struct execution execution = execution_create(job->limits.output_bytes);
    struct program_input input = {.timeout_ms = job->limits.timeout_ms,
                                  .stdin_bytes = job->stdin_bytes};
    bool compiled = false;
    if (!lease_run(lease, &input, &execution, &compiled, err))
        return false;
    result_adopt(result, &execution, job);
    return true;
}

static void report_delivery_timeout(struct attempt *attempt)
{
    result_fail(&attempt->result, STATUS_SYSTEM_ERROR, "delivery_timeout",
                "the job did not end within worker.delivery_timeout_s (%u) of its delivery; "
                "send it again",
                attempt->config->worker.delivery_timeout_s);
}

static void blame_for_sandbox(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct result *result = &attempt->result;
    struct error *err = attempt->err;
    struct error cause = *err;
    if (fd_wait_readable(attempt->delivery->cancel_fd, 0)) {
        result_cancel(result);
    } else if (cause.code == ERR_NO_MEMORY) {
        result_fail(result, STATUS_MEMORY_LIMIT, "memory_limit",
                    "%u MB is too little for %s and the job's files; raise limits.memory_mb",
                    job->limits.memory_mb, job->language->name);
    } else if (cause.code == ERR_NOT_FOUND) {
        result_fail(result, STATUS_SYSTEM_ERROR, "interpreter_missing",
                    "the image %s cannot run %s: %s. Use an image that has it",
                    job->image ?: job->language->image, job->language->name, cause.message);
    } else if (!docker_ping(attempt->pipeline->services.host.docker, err)) {
        attempt->next = NEXT_AWAIT_ENGINE;
    } else if (clock_left_ms(attempt->delivery->deadline_ms) == 0) {
        report_delivery_timeout(attempt);
    } else if (++attempt->delivery->sandboxes_lost < MAX_SANDBOXES_LOST) {
        log_warn("%sthe job starts again: %s",
                 attempt->lease.starved ? "" : "the sandbox failed, so ", cause.message);
        attempt->pipeline->stats.retries++;
        images_refresh(attempt->pipeline->services.images); /* Its image may have been removed. */
        attempt->next = NEXT_RETRY;
    } else if (attempt->lease.starved) {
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
static void excuse_early_timeout(struct attempt *attempt)
{
    if (was_cut_short(&attempt->result) && clock_left_ms(attempt->delivery->deadline_ms) == 0)
        report_delivery_timeout(attempt);
}

/* A session's step never starts again, since part of it may have run. */
static void lose_session(struct attempt *attempt)
{
    sessions_end(attempt->pipeline->services.sessions, attempt->session, SESSION_LOST);
    attempt->session = NULL;
    result_fail(&attempt->result, STATUS_INVALID, "session_lost",
                "the session \"%s\" was lost with its container (%s); open it with session.open",
                attempt->job->session, attempt->err->message);
}

bool attempt_lose_sandbox(struct attempt *attempt)
{
    if (attempt->err->code == ERR_CONFLICT && *attempt->packages.key && !attempt->session)
        cache_discard(attempt->pipeline->services.cache, &attempt->packages);
    (attempt->session ? lose_session : blame_for_sandbox)(attempt);
    return false;
}

bool step_lease(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct lease *lease = &attempt->lease;
    *lease = (struct lease){
        .services = &attempt->pipeline->services,
        .job = job,
        .spec = &attempt->spec,
        .deadline_ms = attempt->delivery->deadline_ms,
        .options.cancel_fd = attempt->delivery->cancel_fd,
        .cpu = {.queue = attempt->pipeline->services.cpu_queue, .bulk = attempt->delivery->bulk},
        .leasing_us = lease->leasing_us,
    };
    text_format(attempt->result.image, sizeof attempt->result.image, "%s", attempt->spec.image.id);
    AUTO_EXECUTION struct execution compiler = execution_create(job->limits.output_bytes);
    if (!lease_prepare(lease, &compiler, attempt->err))
        return attempt_lose_sandbox(attempt);
    if (lease->staged)
        return true;
    result_adopt(&attempt->result, &compiler, job);
    excuse_early_timeout(attempt);
    return false;
}

static void complete_options(struct attempt *attempt, struct run_options *options)
{
    const struct job *job = attempt->job;
    if (job->network == NETWORK_ALLOW_LIST)
        attempt->proxy = egress_proxy_create(job->hosts, attempt->config->access.private_addresses);
    options->proxy = attempt->proxy;
    options->options = inspection_run_options(attempt);
    options->secret_variables = attempt->secrets.variables;
    options->secret_values = attempt->secrets.values;
    options->live = attempt_begin_stream(attempt);
}

bool step_run(struct attempt *attempt)
{
    struct lease *lease = &attempt->lease;
    complete_options(attempt, &lease->options);
    grants_describe(attempt);
    bool ran = (attempt->job->graded ? grade : run_once)(lease, &attempt->result, attempt->err);
    histogram_add(&attempt->pipeline->stats.stages[STAGE_LEASE], lease->leasing_us);
    attempt->stage_began_us += lease->leasing_us;
    attempt_end_stage(attempt, STAGE_RUN);
    if (!ran)
        return attempt_lose_sandbox(attempt);
    excuse_early_timeout(attempt);
    packages_excuse_outage(attempt);
    return true;
}
