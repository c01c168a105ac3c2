#include "guest/init/session_idle.h"

#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/init/file_changes.h"
#include "guest/init/job_control.h"

enum { SAMPLE_EVERY_MS = 100, REPORT_EVERY_MS = 500, SHRINKING_TO_REPORT_MB = 4 };
/* Taking memory takes CPU time, so a quiet session's memory need not be read. */
enum { CPU_TO_READ_MEMORY_US = 1000 };
/* So does changing a file. A large tree is read less often. */
enum { CPU_TO_READ_FILES_US = 20, READ_FILES_EVERY_MS = 500, REST_PER_READ = 20 };

/* Without init's own, or watching would make a quiet session seem to work. */
static int64_t others_cpu_us(const struct init *init)
{
    /* First, since reading this clock brings the cgroup's count up to date. */
    struct timespec own;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
    int64_t own_us = own.tv_sec * 1000000 + own.tv_nsec / 1000;
    return (int64_t)cgroup_cpu_us(&init->cgroup) - own_us;
}

static uint64_t programs_cpu_us(const struct idle_watch *watch)
{
    return (uint64_t)MAX(others_cpu_us(watch->init) - watch->cpu_before_us, 0);
}

static uint64_t held_mb(struct idle_watch *watch)
{
    return (cgroup_held_bytes(&watch->init->cgroup) + MIB - 1) / MIB;
}

static void report(struct idle_watch *watch, uint64_t cpu_us, uint64_t memory_mb)
{
    int64_t ago_ms = clock_wall_ms() - (int64_t)(watch->files_changed_ns / 1000000);
    struct session_usage usage = {
        .cpu_us = cpu_us,
        .held_mb = memory_mb,
        .stopped = watch->stopped,
        .files_changed_ns = watch->files_changed_ns,
        .files_changed_ago_ms = (uint64_t)MAX(ago_ms, 0),
    };
    frame_stream_send(&watch->init->worker, FRAME_USAGE, SPAN_OF_STRUCT(usage), (struct span){0});
    watch->reported_ms = clock_ms();
    watch->reported_cpu_us = cpu_us;
    watch->reported_mb = memory_mb;
}

struct idle_watch idle_watch_start(struct init *init)
{
    return (struct idle_watch){
        .init = init, .cpu_before_us = others_cpu_us(init), .allowed_mb = UINT64_MAX};
}

static void sample(struct idle_watch *watch, int64_t now_ms)
{
    uint64_t cpu_us = programs_cpu_us(watch);
    /* Where the CPU time is not known, it stays 0. */
    if (cpu_us && cpu_us < watch->memory_read_at_cpu_us + CPU_TO_READ_MEMORY_US)
        return;
    watch->memory_read_at_cpu_us = cpu_us;
    uint64_t memory_mb = held_mb(watch);
    bool has_outgrown = memory_mb > watch->allowed_mb;
    /* Each time, since a timer that sends SIGCONT lets a process go on. */
    if (has_outgrown) {
        job_control_stop_all();
        watch->stopped = true;
    }
    bool has_worked = cpu_us > watch->reported_cpu_us + SESSION_QUIET_CPU_US;
    bool has_shrunk = memory_mb + SHRINKING_TO_REPORT_MB <= watch->reported_mb;
    if (has_outgrown || has_shrunk ||
        (has_worked && now_ms >= watch->reported_ms + REPORT_EVERY_MS)) {
        report(watch, cpu_us, memory_mb);
        frame_stream_flush(&watch->init->worker);
    }
}

static void sample_files(struct idle_watch *watch, int64_t now_ms)
{
    /* Even the time that is excused, since a process may have written during a save. */
    uint64_t cpu_us = (uint64_t)MAX(others_cpu_us(watch->init), 0);
    uint64_t latest_ns = 0;
    if (cpu_us && cpu_us < watch->files_read_at_cpu_us + CPU_TO_READ_FILES_US)
        return;
    if (!file_changes_find_latest(STDIN_FILENO, &latest_ns))
        return;
    watch->files_read_at_cpu_us = cpu_us;
    watch->read_files_from_ms =
        clock_ms() + MAX(READ_FILES_EVERY_MS, (clock_ms() - now_ms) * REST_PER_READ);
    if (latest_ns == watch->files_changed_ns)
        return;
    watch->files_changed_ns = latest_ns;
    report(watch, programs_cpu_us(watch), held_mb(watch));
    frame_stream_flush(&watch->init->worker);
}

int idle_watch_sample(struct idle_watch *watch)
{
    int64_t now_ms = clock_ms();
    if (watch->is_suspended)
        return SAMPLE_EVERY_MS;
    if (now_ms >= watch->sample_at_ms) {
        sample(watch, now_ms);
        if (now_ms >= watch->read_files_from_ms)
            sample_files(watch, now_ms);
        watch->sample_at_ms = now_ms + SAMPLE_EVERY_MS;
    }
    return (int)(watch->sample_at_ms - now_ms);
}

void idle_watch_allow(struct idle_watch *watch, uint64_t mb)
{
    watch->allowed_mb = mb;
    if (watch->stopped)
        job_control_continue_all();
    watch->stopped = false;
}

void idle_watch_suspend(struct idle_watch *watch, bool is_suspended)
{
    watch->is_suspended = is_suspended;
    /* A child that was killed is still giving its memory back. */
    watch->sample_at_ms = clock_ms() + SAMPLE_EVERY_MS;
    /* The CPU time that is excused may have been a program's. */
    watch->memory_read_at_cpu_us = watch->files_read_at_cpu_us = 0;
}

int64_t idle_watch_cpu_us(const struct idle_watch *watch)
{
    return (int64_t)programs_cpu_us(watch);
}

void idle_watch_excuse(struct idle_watch *watch, int64_t cpu_us)
{
    watch->cpu_before_us += cpu_us;
}

void idle_watch_report(struct idle_watch *watch)
{
    report(watch, programs_cpu_us(watch), held_mb(watch));
}

void idle_watch_restart(struct idle_watch *watch)
{
    uint64_t memory_mb = held_mb(watch);
    idle_watch_allow(watch, memory_mb + SESSION_MARGIN_MB);
    report(watch, programs_cpu_us(watch), memory_mb);
    watch->sample_at_ms = watch->reported_ms + SAMPLE_EVERY_MS;
    watch->read_files_from_ms = watch->reported_ms + READ_FILES_EVERY_MS;
}
