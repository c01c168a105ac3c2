#include "pipeline/performance.h"

#include "common/clock.h"
#include "sandbox/execute.h"

void performance_end(struct performance *performance)
{
    if (!performance->box)
        return;
    if (performance->built)
        execute_forget_build(performance->box);
    pool_release(performance->runner->pool, performance->box);
    performance->box = NULL;
    performance->built = false;
}

/* A sandbox that an earlier case wore out, by running out of memory, is replaced. */
static bool hold_ready_sandbox(struct performance *performance, struct error *err)
{
    if (performance->box && sandbox_await_ready(performance->box, err))
        return true;
    performance_end(performance);
    const struct job *job = performance->job;
    int64_t started_us = clock_us();
    performance->box =
        pool_lease(performance->runner->pool,
                   &(struct lease_request){performance->spec, job->tenant, job->fresh}, err);
    performance->leasing_us += clock_us() - started_us;
    return performance->box;
}

static struct run_order order_for(const struct performance *performance, uint32_t timeout_ms)
{
    return (struct run_order){
        .timeout_ms = MIN(timeout_ms, (uint32_t)MAX(clock_left_ms(performance->deadline_ms), 1)),
        .cancel_fd = performance->cancel_fd,
    };
}

static bool compile(struct performance *performance, struct execution *execution, struct error *err)
{
    struct run_order order =
        order_for(performance, performance->runner->config->compile.timeout_ms);
    performance->built = true;
    if (!execute_compiler(performance->box, performance->job, &order, execution, err))
        return false;
    if (execution->status == STATUS_ERROR || execution->status == STATUS_TIMEOUT)
        execution->status = STATUS_COMPILE_ERROR;
    return true;
}

bool performance_run(struct performance *performance, const struct program_input *input,
                     struct execution *execution, bool *compiled, struct error *err)
{
    const struct job *job = performance->job;
    if (!hold_ready_sandbox(performance, err))
        return false;
    execute_stage(performance->box, job);
    *compiled = true;
    if (job->language->compile.count && !performance->built) {
        if (!compile(performance, execution, err))
            return false;
        *compiled = execution->status == STATUS_OK;
        if (!*compiled)
            return true;
        execution_free(execution);
        *execution = execution_create(job->limits.output_bytes);
    }
    struct run_order order = order_for(performance, job->limits.timeout_ms);
    order.stdin_bytes = input->stdin_bytes;
    order.matcher = input->matcher;
    order.file_bytes = input->wants_outputs ? config_max_message(performance->runner->config) : 0;
    return execute_program(performance->box, job, &order, execution, err);
}
