#include "guest/init/time_limit.h"

#include <time.h>

#include "common/clock.h"
#include "guest/init/install_port.h"
#include "guest/init/proc.h"

enum { MIN_INTERVAL_US = 8000, MAX_INTERVAL_US = 50000, PROGRESS_EVERY_US = 1000000 };
enum { LATE_US = 2000, MIN_RUN_US = 100 };

static int64_t timeout_at_us(const struct time_limit *timer)
{
    return run_clock_deadline_us(&timer->clock, timer->request->timeout_ms) +
           timer->install_wait_us;
}

static int64_t deadline_us(const struct time_limit *timer)
{
    const struct run_request *request = timer->request;
    /* The delivery has time for the longest wait of either kind, but perhaps not for both. */
    uint64_t most_ms = MAX(request->wall_ms, request->timeout_ms + request->install_wait_ms);
    int64_t wall_us =
        MIN((int64_t)request->wall_ms * 1000 + timer->install_wait_us, (int64_t)most_ms * 1000);
    return MIN(timeout_at_us(timer), timer->clock.started_us + wall_us);
}

/* Often at first, so that a program which only waits soon gives its CPU up. Sampling is charged to
 * the job, so it takes at most a hundredth of the time. */
static void plan_sample(struct time_limit *timer, int64_t cost_us)
{
    const struct run_clock *clock = &timer->clock;
    int64_t interval_us = MIN((clock->sampled_us - clock->started_us) / 8, MAX_INTERVAL_US);
    interval_us = MIN(interval_us, (int64_t)timer->request->timeout_ms * 10);
    interval_us = MAX(interval_us, MAX(MIN_INTERVAL_US, 100 * cost_us));
    timer->sample_at_us = MIN(clock->sampled_us + interval_us, deadline_us(timer));
}

static int64_t own_cpu_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

struct time_limit time_limit_start(struct init *init, const struct run_request *request)
{
    struct time_limit timer = {
        .init = init,
        .request = request,
        .clock = run_clock_start(init->cpus, clock_us()),
        .cpu_before_us = cgroup_cpu_us(&init->cgroup),
    };
    timer.own_cpu_before_us = own_cpu_us();
    timer.memory_sampled_us = timer.clock.started_us;
    timer.reported.demand = run_clock_demand(&timer.clock);
    plan_sample(&timer, 0);
    return timer;
}

static uint64_t container_cpu_us(const struct time_limit *timer)
{
    return cgroup_cpu_us(&timer->init->cgroup) - timer->cpu_before_us;
}

/* What init spends on the program's streams is not the program's. */
static uint64_t without_own_cpu_us(const struct time_limit *timer, uint64_t cpu_us)
{
    return cpu_us - MIN((uint64_t)(own_cpu_us() - timer->own_cpu_before_us), cpu_us);
}

static bool is_out_of_cpu_time(const struct time_limit *timer, uint64_t program_cpu_us)
{
    const struct run_clock *clock = &timer->clock;
    /* Where the CPU time is not known, the time that has passed stands for it. */
    if (!timer->cpu_before_us)
        program_cpu_us = (uint64_t)(clock->sampled_us - clock->started_us);
    return timer->request->cpu_ms && program_cpu_us > timer->request->cpu_ms * 1000;
}

void time_limit_report_cpu(const struct time_limit *timer, struct run_report *report)
{
    report->cpu_us = without_own_cpu_us(timer, container_cpu_us(timer));
    if (is_out_of_cpu_time(timer, report->cpu_us))
        report->flags |= RUN_OUT_OF_CPU_TIME;
}

uint64_t time_limit_wait_us(struct time_limit *timer)
{
    /* Where the CPU time is not known, every program would seem to be kept waiting. */
    uint64_t cpu_us = timer->cpu_before_us ? container_cpu_us(timer) : UINT64_MAX;
    if (timer->request->peer) /* The relay can cost init more than the program. */
        cpu_us = without_own_cpu_us(timer, cpu_us);
    run_clock_sample(&timer->clock, clock_us(), timer->runnable_threads, cpu_us);
    return (uint64_t)timer->clock.waited_us;
}

static void report_progress(struct time_limit *timer, uint64_t wait_us)
{
    struct run_progress now = {.demand = run_clock_demand(&timer->clock), .wait_us = wait_us};
    if (now.demand == timer->reported.demand &&
        wait_us < timer->reported.wait_us + PROGRESS_EVERY_US)
        return;
    timer->reported = now;
    frame_stream_send(&timer->init->worker, FRAME_PROGRESS, SPAN_OF_STRUCT(now), (struct span){0});
    frame_stream_flush(&timer->init->worker);
}

static bool is_thrashing(struct time_limit *timer)
{
    if (timer->clock.sampled_us - timer->memory_sampled_us < THRASHING_INTERVAL_MS * 1000L)
        return false;
    timer->memory_sampled_us = timer->clock.sampled_us;
    return thrashing_sample(&timer->thrashing);
}

/* A sample that comes late shows that the whole container was kept from the CPUs. If the program
 * ran meanwhile, it waited as init did, even if it happens to sleep just now. */
static void count_threads(struct time_limit *timer, waits_on_streams *waits, void *context)
{
    uint64_t cpu_us = container_cpu_us(timer);
    uint64_t program_cpu_us = without_own_cpu_us(timer, cpu_us);
    bool has_run = program_cpu_us > timer->program_cpu_us + MIN_RUN_US;
    timer->program_cpu_us = program_cpu_us;
    timer->runnable_threads = proc_count_runnable_threads(timer->clock.cpus);
    /* Like one that is kept from a CPU, it is then charged only for the CPU time that it gets. */
    if (waits(context, timer->runnable_threads > 0))
        timer->runnable_threads = MAX(timer->runnable_threads, 1U);
    if (timer->runnable_threads || !has_run || clock_us() < timer->sample_at_us + LATE_US)
        return;
    run_clock_sample(&timer->clock, timer->sample_at_us, 0, cpu_us);
    timer->runnable_threads = 1;
}

/* What the program computes meanwhile still counts. */
static void add_install_wait(struct time_limit *timer, uint64_t earlier_cpu_us)
{
    if (timer->runnable_threads || !install_port_is_awaited())
        return;
    int64_t cpu_us = (int64_t)timer->program_cpu_us - (int64_t)earlier_cpu_us;
    timer->install_wait_us += MAX(clock_us() - timer->clock.sampled_us - cpu_us, 0);
    timer->install_wait_us =
        MIN(timer->install_wait_us, (int64_t)timer->request->install_wait_ms * 1000);
}

uint64_t time_limit_sample(struct time_limit *timer, waits_on_streams *waits, void *context)
{
    const struct run_clock *clock = &timer->clock;
    int64_t before_us = own_cpu_us();
    uint64_t earlier_cpu_us = timer->program_cpu_us;
    count_threads(timer, waits, context);
    add_install_wait(timer, earlier_cpu_us);
    int64_t cost_us = own_cpu_us() - before_us;
    report_progress(timer, time_limit_wait_us(timer) + (uint64_t)timer->install_wait_us);
    bool is_late = clock->sampled_us >= deadline_us(timer);
    if (is_thrashing(timer) || (is_late && thrashing_explains_timeout(&timer->thrashing)))
        return RUN_OUT_OF_MEMORY;
    if (is_out_of_cpu_time(timer, timer->program_cpu_us))
        return RUN_TIMED_OUT | RUN_OUT_OF_CPU_TIME;
    if (clock->sampled_us >= timeout_at_us(timer))
        return RUN_TIMED_OUT;
    if (is_late)
        return RUN_TIMED_OUT | RUN_STARVED;
    plan_sample(timer, cost_us);
    return 0;
}
