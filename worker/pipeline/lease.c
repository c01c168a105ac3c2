#include "pipeline/lease.h"

#include "common/clock.h"
#include "sandbox/execute.h"

#define SMALL_STDIN_BYTES (256 * KIB)
enum { LARGER_COMPILER_TIMES = 4 };

void performance_end(struct performance *performance)
{
    cpu_claim_end(&performance->cpu);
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
    struct lease_request request = {.spec = performance->spec,
                                    .tenant = job->tenant,
                                    .fresh = job->fresh,
                                    .deadline_ms = performance->deadline_ms,
                                    .cancel_fd = performance->order.cancel_fd};
    performance->box = pool_lease(performance->runner->pool, &request, err);
    performance->leasing_us += clock_us() - started_us;
    return performance->box;
}

/* Waits for a CPU, and returns what every kind of run has in its order. */
static struct run_order begin_run(struct performance *performance, struct run_order order,
                                  uint32_t timeout_ms)
{
    cpu_claim_begin(&performance->cpu, performance->spec->cpus, clock_ms());
    cpu_claim_wait(&performance->cpu, sandbox_host_cpus(performance->box), order.cancel_fd,
                   performance->deadline_ms);
    order.cpu = &performance->cpu;
    order.deadline_ms = performance->deadline_ms;
    order.timeout_ms = MIN(timeout_ms, (uint32_t)MAX(clock_left_ms(order.deadline_ms), 1));
    return order;
}

static bool check_not_starved(struct performance *performance, const struct execution *execution,
                              struct error *err)
{
    performance->starved = execution->starved;
    return !performance->starved ||
           error_set(err, ERR_SYSTEM, "other work kept the job from the CPUs");
}

/* A job that asks for little memory should not fail to compile for it. The larger amount is only
 * for a second try, since changing a container's limit takes longer than a small compile. */
static uint32_t compiler_memory_mb(const struct performance *performance, bool larger)
{
    const struct config *config = performance->runner->config;
    uint32_t usual_mb = config->compile.memory_mb;
    uint32_t larger_mb = MIN(LARGER_COMPILER_TIMES * usual_mb, config->ceilings.memory_mb);
    return MAX(MAX(usual_mb, larger ? larger_mb : 0), performance->spec->memory_mb);
}

static bool compile(struct performance *performance, struct execution *execution, struct error *err)
{
    const struct compile_config *own = &performance->runner->config->compile;
    const struct sandbox_spec *spec = performance->spec;
    const struct job *job = performance->job;
    uint32_t memory_mb = compiler_memory_mb(performance, performance->compiler_needs_more);
    performance->built = true;
    if (!sandbox_resize(performance->box, spec, memory_mb, MAX(own->pids, spec->pids), err))
        return false;
    struct run_order order = {.cancel_fd = performance->order.cancel_fd};
    order = begin_run(performance, order, job->compile_timeout_ms);
    if (!execute_compiler(performance->box, job, memory_mb, &order, execution, err))
        return false;
    return check_not_starved(performance, execution, err);
}

static bool stage_and_compile(struct performance *performance, struct execution *execution,
                              struct error *err)
{
    const struct job *job = performance->job;
    if (!hold_ready_sandbox(performance, err))
        return false;
    execute_stage(performance->box, job);
    return !job->language->compile.count || performance->built ||
           compile(performance, execution, err);
}

static void start_afresh(struct execution *execution, const struct job *job)
{
    execution_free(execution);
    *execution = execution_create(job->limits.output_bytes);
}

bool performance_prepare(struct performance *performance, struct execution *execution,
                         struct error *err)
{
    if (performance->staged)
        return true;
    if (!stage_and_compile(performance, execution, err))
        return false;
    if (execution->status == STATUS_MEMORY_LIMIT && !performance->compiler_needs_more &&
        compiler_memory_mb(performance, true) > compiler_memory_mb(performance, false)) {
        performance->compiler_needs_more = true;
        start_afresh(execution, performance->job);
        if (!stage_and_compile(performance, execution, err))
            return false;
    }
    /* It may have been one of the compiler's children that was killed. */
    if (execution->status == STATUS_MEMORY_LIMIT)
        execution_mark_stopped(execution, STATUS_COMPILE_ERROR, execution->timeout_ms);
    performance->staged = execution->status == STATUS_OK;
    if (performance->staged)
        start_afresh(execution, performance->job);
    else if (execution->status != STATUS_CANCELLED)
        execution->status = STATUS_COMPILE_ERROR;
    return true;
}

bool performance_inspect(struct performance *performance, const struct run_order *order,
                         struct execution *reading, struct error *err)
{
    bool ok = execute_inspector(performance->box, performance->job, order, reading, err);
    performance->staged = ok && reading->status == STATUS_OK;
    return ok && check_not_starved(performance, reading, err);
}

/* stdin waits in the container's memory. A small one is not worth a call to the engine. */
static uint32_t stdin_mb(const struct program_input *input)
{
    return (uint32_t)((input->stdin_bytes.len + MIB - SMALL_STDIN_BYTES) / MIB);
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
    const struct sandbox_spec *spec = performance->spec;
    if (!sandbox_resize(performance->box, spec, spec->memory_mb + stdin_mb(input), spec->pids, err))
        return false;
    struct run_order order = begin_run(performance, performance->order, input->timeout_ms);
    order.stdin_bytes = input->stdin_bytes;
    order.matcher = input->matcher;
    order.is_case = input->is_case;
    order.file_bytes = input->is_case ? 0 : config_max_message(performance->runner->config);
    return execute_program(performance->box, performance->job, &order, execution, err) &&
           check_not_starved(performance, execution, err);
}
