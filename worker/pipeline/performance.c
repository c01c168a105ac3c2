#include "pipeline/performance.h"

#include "common/clock.h"
#include "sandbox/execute.h"

void performance_end(struct performance *performance)
{
    if (!performance->box)
        return;
    if (performance->staged)
        execute_abandon(performance->box);
    if (performance->built)
        execute_forget_build(performance->box);
    pool_release(performance->runner->pool, performance->box);
    performance->box = NULL;
    performance->built = performance->staged = false;
}

/* A sandbox that an earlier case wore out, by running out of memory, is replaced. */
static bool hold_ready_sandbox(struct performance *performance, struct error *err)
{
    if (performance->box && sandbox_await_ready(performance->box, err))
        return true;
    performance_end(performance);
    const struct job *job = performance->job;
    int64_t started_us = clock_us();
    struct lease_request request = {performance->spec, job->tenant, job->fresh,
                                    performance->deadline_ms};
    performance->box = pool_lease(performance->runner->pool, &request, err);
    performance->leasing_us += clock_us() - started_us;
    return performance->box;
}

static uint32_t within_deadline(const struct performance *performance, uint32_t timeout_ms)
{
    return MIN(timeout_ms, (uint32_t)MAX(clock_left_ms(performance->deadline_ms), 1));
}

/* A job that asks for little memory should not fail to compile for it. */
static bool compile(struct performance *performance, struct execution *execution, struct error *err)
{
    const struct compile_config *own = &performance->runner->config->compile;
    const struct sandbox_spec *spec = performance->spec;
    struct sandbox *box = performance->box;
    struct run_order order = {within_deadline(performance, performance->job->compile_timeout_ms),
                              .cancel_fd = performance->order.cancel_fd};
    bool grows = own->memory_mb > spec->memory_mb || own->pids > spec->pids;
    performance->built = true;
    if ((grows && !sandbox_resize(box, spec, MAX(own->memory_mb, spec->memory_mb),
                                  MAX(own->pids, spec->pids), err)) ||
        !execute_compiler(box, performance->job, &order, execution, err))
        return false;
    if (execution->status != STATUS_OK && execution->status != STATUS_CANCELLED)
        execution->status = STATUS_COMPILE_ERROR;
    if (!grows || sandbox_has_failed(box) ||
        sandbox_resize(box, spec, spec->memory_mb, spec->pids, err))
        return true;
    /* The kernel refuses a limit below what the container holds. */
    err->code = err->code == ERR_UNAVAILABLE ? ERR_UNAVAILABLE : ERR_NO_MEMORY;
    return false;
}

bool performance_prepare(struct performance *performance, struct execution *execution,
                         struct error *err)
{
    const struct job *job = performance->job;
    if (performance->staged)
        return true;
    if (!hold_ready_sandbox(performance, err))
        return false;
    execute_stage(performance->box, job);
    if (job->language->compile.count && !performance->built) {
        if (!compile(performance, execution, err))
            return false;
        if (execution->status != STATUS_OK)
            return true;
        execution_free(execution);
        *execution = execution_create(job->limits.output_bytes);
    }
    performance->staged = true;
    return true;
}

bool performance_inspect(struct performance *performance, const struct run_order *order,
                         struct execution *reading, struct error *err)
{
    bool ok = execute_inspector(performance->box, performance->job, order, reading, err);
    performance->staged = ok && reading->status == STATUS_OK;
    return ok;
}

bool performance_run(struct performance *performance, const struct program_input *input,
                     struct execution *execution, bool *compiled, struct error *err)
{
    if (!performance_prepare(performance, execution, err))
        return false;
    *compiled = performance->staged;
    if (!*compiled)
        return true;
    performance->staged = false;
    struct run_order order = performance->order;
    order.timeout_ms = within_deadline(performance, performance->job->limits.timeout_ms);
    order.stdin_bytes = input->stdin_bytes;
    order.matcher = input->matcher;
    order.file_bytes = input->wants_outputs ? config_max_message(performance->runner->config) : 0;
    return execute_program(performance->box, performance->job, &order, execution, err);
}
