#include "guest/init/state_save.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "guest/init/proc_status.h"

enum { TICK_MS = 4, TICK_WHILE_DROPPING_MS = 100, PIPE_PATH_SIZE = 64, READS_AT_ONCE = 8 };
/* A save leaves this much of the limit free, or an eighth: more than it can take in a tick. */
#define MARGIN_BYTES (24 * MIB)
/* /proc rounds each of several times down to 10 ms. The bound keeps a program that draws its saves
 * out from getting much for nothing. */
enum { CPU_ROUNDING_US = 40000, MAX_FREE_CPU_US = 5000000 };

static void ask_next_kernel(struct state_save *save);

struct state_save state_save_create(struct init *init, struct kernel_table *kernels,
                                    struct idle_watch *idle, const bool *turn_runs)
{
    return (struct state_save){
        .init = init,
        .kernels = kernels,
        .idle = idle,
        .turn_runs = turn_runs,
        .state.fd = -1,
        .report.fd = -1,
        .timer.fd = -1,
        .fields.max = MAX_SAVE_REPORT_BYTES,
    };
}

static void send_to(struct init *init, uint32_t call, enum frame_type type, struct span payload)
{
    uint32_t selected = init->worker.call_out;
    frame_stream_select(&init->worker, call);
    frame_stream_send(&init->worker, type, (struct span){0}, payload);
    frame_stream_flush(&init->worker);
    frame_stream_select(&init->worker, selected);
}

static void send_end(struct init *init, uint32_t call, enum save_end how)
{
    uint64_t number = how;
    send_to(init, call, FRAME_SAVE, SPAN_OF_STRUCT(number));
}

static void end_call(struct state_save *save, enum save_end how)
{
    send_end(save->init, save->call, how);
    save->call = MAIN_CALL;
    idle_watch_suspend(save->idle, false);
}

static uint64_t spare_bytes(const struct state_save *save)
{
    uint64_t limit = save->request.limit_bytes;
    uint64_t taken = cgroup_held_bytes(&save->init->cgroup) + MIN(MARGIN_BYTES, limit / 8);
    return limit - MIN(limit, taken);
}

static bool lacks_memory(const struct state_save *save)
{
    return !save->request.names_only && spare_bytes(save) == 0;
}

static const char *pipe_path(const struct state_save *save, const char *ending,
                             char path[PIPE_PATH_SIZE])
{
    text_format(path, PIPE_PATH_SIZE, REPORT_FOLDER "/save-%lu%s", save->serial, ending);
    return path;
}

static void remove_pipes(const struct state_save *save)
{
    char path[PIPE_PATH_SIZE];
    unlink(pipe_path(save, ".state", path));
    unlink(pipe_path(save, ".report", path));
}

static void release_kernel(struct state_save *save)
{
    remove_pipes(save);
    watch_close(&save->state);
    watch_close(&save->report);
    watch_close(&save->timer);
    buf_free(&save->fields);
    save->kernel = NULL;
}

static bool set_ticks(const struct state_save *save, long every_ms)
{
    struct timespec every = {.tv_nsec = every_ms * 1000000};
    struct itimerspec ticks = {.it_interval = every, .it_value = every};
    return timerfd_settime(save->timer.fd, 0, &ticks, NULL) == 0;
}

/* What the kernel's main thread and its child have used was not the session's own doing. */
static void excuse_cpu_time(struct state_save *save)
{
    int64_t own_us = proc_status_cpu_us(save->kernel_pid) - save->kernel_cpu_us +
                     proc_status_cpu_us(save->child_pid) + CPU_ROUNDING_US;
    int64_t all_us = idle_watch_cpu_us(save->idle) - save->session_cpu_us;
    idle_watch_excuse(save->idle, MAX(MIN(MIN(own_us, all_us), MAX_FREE_CPU_US), 0));
}

static void kill_child(struct state_save *save)
{
    if (save->child_pid > 1 && save->child_pid != save->kernel_pid)
        process_signal(JOB_USER, save->child_pid, SIGKILL);
    save->child_pid = 0;
}

/* A kernel whose child has crashed starts another. */
static void note_child(struct state_save *save, struct span fields)
{
    enum field_tag tag = (enum field_tag)REPORT_PID;
    for (const char *pid = frame_field_next(&fields, tag); pid;
         pid = frame_field_next(&fields, tag))
        save->child_pid = (pid_t)strtol(pid, NULL, 10);
}

/* Returns whether the kernel is done with the pipes. */
static bool read_report(struct state_save *save)
{
    char bytes[FRAME_CHUNK];
    ssize_t got = read(save->report.fd, bytes, sizeof bytes);
    const char *last_end = memrchr(buf_text(&save->fields), '\0', save->fields.len);
    size_t seen = last_end ? (size_t)(last_end + 1 - buf_text(&save->fields)) : 0;
    if (got > 0)
        buf_add(&save->fields, bytes, (size_t)got);
    struct span fields = buf_span(&save->fields);
    note_child(save, (struct span){fields.data + seen, fields.len - seen});
    return got == 0 || save->fields.overflowed ||
           (fields.len >= 2 && memcmp(fields.data + fields.len - 2, "\0\0", 2) == 0);
}

/* A kernel that cannot fork may be blocked in a write, so the pipes are read until it is done. */
static void drop_what_comes(struct state_save *save)
{
    char bytes[FRAME_CHUNK];
    bool is_done = save->has_reported || read_report(save);
    kill_child(save);
    if (is_done)
        release_kernel(save);
    else if (read(save->state.fd, bytes, sizeof bytes) == 0)
        watch_remove(&save->state);
}

static void abandon(struct state_save *save, enum save_end how)
{
    if (save->call == MAIN_CALL)
        return;
    excuse_cpu_time(save);
    remove_pipes(save);
    set_ticks(save, TICK_WHILE_DROPPING_MS);
    if (watch_set(&save->state, EPOLLIN))
        drop_what_comes(save);
    else
        release_kernel(save);
    end_call(save, how);
}

static void finish_kernel(struct state_save *save)
{
    send_to(save->init, save->call, FRAME_STDOUT, buf_span(&save->fields));
    save->sent_bytes += save->fields.len;
    excuse_cpu_time(save);
    release_kernel(save);
    ask_next_kernel(save);
}

static void pass_state_on(struct state_save *save)
{
    static char bytes[FRAME_CHUNK];
    for (int i = 0; i < READS_AT_ONCE; i++) {
        if (save->sent_bytes >= save->acknowledged_bytes + STATE_WINDOW_BYTES) {
            watch_remove(&save->state);
            return;
        }
        ssize_t got = read(save->state.fd, bytes, sizeof bytes);
        if (got == 0)
            watch_remove(&save->state);
        if (got <= 0 && save->has_reported)
            finish_kernel(save);
        if (got <= 0)
            return;
        send_to(save->init, save->call, FRAME_DATA, (struct span){bytes, (size_t)got});
        save->sent_bytes += (uint64_t)got;
    }
}

static void on_state(void *context)
{
    struct state_save *save = context;
    if (save->call == MAIN_CALL)
        drop_what_comes(save);
    else
        pass_state_on(save);
}

static void on_report(void *context)
{
    struct state_save *save = context;
    if (save->call == MAIN_CALL) {
        drop_what_comes(save);
    } else if (read_report(save)) {
        save->has_reported = true;
        save->child_pid = 0; /* The kernel has reaped it. */
        watch_remove(&save->report);
        pass_state_on(save);
    }
}

static void on_tick(void *context)
{
    struct state_save *save = context;
    uint64_t ticks = 0;
    if (read(save->timer.fd, &ticks, sizeof ticks) <= 0)
        return;
    bool has_died = save->kernel->process.pid != save->kernel_pid;
    bool has_moved_on = save->kernel->turns != save->kernel_turns && !*save->turn_runs;
    if (save->call == MAIN_CALL) {
        if (has_died || has_moved_on)
            release_kernel(save);
    } else if (has_died) {
        abandon(save, SAVE_END_BROKEN);
    } else if (save->has_reported) {
        pass_state_on(save);
    } else if (lacks_memory(save)) {
        abandon(save, SAVE_END_NO_MEMORY);
    }
}

static bool watch_pipe(struct state_save *save, struct watch *watch, const char *ending,
                       void (*on_ready)(void *))
{
    char path[PIPE_PATH_SIZE];
    int fd = kernel_make_pipe(pipe_path(save, ending, path), O_RDONLY);
    *watch = (struct watch){.fd = fd, .on_ready = on_ready, .context = save};
    return fd >= 0 && watch_set(watch, EPOLLIN);
}

/* The rest of a session that waits for memory stays stopped. */
static void let_kernel_run(const struct state_save *save)
{
    if (save->idle->stopped && save->kernel->process.pid)
        process_signal(JOB_USER, save->kernel->process.pid, SIGCONT);
}

static bool ask_kernel(struct state_save *save, struct kernel *kernel)
{
    save->serial++;
    save->kernel = kernel;
    save->kernel_pid = kernel->process.pid;
    save->kernel_turns = kernel->turns;
    save->child_pid = 0;
    save->has_reported = false;
    save->kernel_cpu_us = proc_status_cpu_us(save->kernel_pid);
    save->session_cpu_us = idle_watch_cpu_us(save->idle);
    save->timer = (struct watch){.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
                                 .on_ready = on_tick,
                                 .context = save};
    char path[PIPE_PATH_SIZE];
    char line[2 * PIPE_PATH_SIZE];
    char bytes[24] = "names";
    if (!save->request.names_only)
        text_format(bytes, sizeof bytes, "%llu", (unsigned long long)spare_bytes(save));
    text_format(line, sizeof line, "0 save %s %s\n", pipe_path(save, "", path), bytes);
    let_kernel_run(save);
    return set_ticks(save, TICK_MS) && watch_set(&save->timer, EPOLLIN) &&
           watch_pipe(save, &save->report, ".report", on_report) &&
           watch_pipe(save, &save->state, ".state", on_state) &&
           send(kernel->process.fds[CONTROL_FD], line, strlen(line), MSG_DONTWAIT) > 0;
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t left_id = ((const struct kernel_status *)left)->id;
    uint64_t right_id = ((const struct kernel_status *)right)->id;
    return (left_id > right_id) - (left_id < right_id);
}

static struct span list_statuses(struct state_save *save)
{
    save->status_count = save->next_status = 0;
    for (size_t place = 0; place < MAX_KERNELS; place++) {
        const struct kernel *kernel = &save->kernels->places[place];
        if (kernel->is_used)
            save->statuses[save->status_count++] =
                (struct kernel_status){.id = kernel->id,
                                       .turns = kernel->turns,
                                       .has_state = kernel->process.pid && kernel->can_save,
                                       .is_lost = kernel->lost || !kernel->can_save};
    }
    qsort(save->statuses, save->status_count, sizeof *save->statuses, compare_ids);
    return (struct span){.data = (const char *)save->statuses,
                         .len = save->status_count * sizeof *save->statuses};
}

/* NULL after the last that has a state. */
static struct kernel *next_kernel(struct state_save *save)
{
    while (save->next_status < save->status_count) {
        const struct kernel_status *status = &save->statuses[save->next_status++];
        if (status->has_state)
            return kernels_find(save->kernels, status->id);
    }
    return NULL;
}

static void ask_next_kernel(struct state_save *save)
{
    struct kernel *kernel = next_kernel(save);
    if (!kernel) {
        end_call(save, SAVE_END_WHOLE);
    } else if (lacks_memory(save)) {
        end_call(save, SAVE_END_NO_MEMORY);
    } else if (!kernel->process.pid || !ask_kernel(save, kernel)) {
        release_kernel(save);
        end_call(save, SAVE_END_BROKEN);
    }
}

static void begin(struct state_save *save, uint32_t call, struct frame *frame)
{
    if (*save->turn_runs) {
        send_end(save->init, call, SAVE_END_OVERTAKEN);
    } else if (save->kernel) {
        let_kernel_run(save);
        send_end(save->init, call, SAVE_END_BUSY);
    } else if (frame_take_struct(frame, &save->request, sizeof save->request)) {
        save->call = call;
        save->sent_bytes = save->acknowledged_bytes = 0;
        send_to(save->init, call, FRAME_KERNELS, list_statuses(save));
        idle_watch_suspend(save->idle, true);
        ask_next_kernel(save);
    }
}

static void acknowledge(struct state_save *save, struct frame *frame)
{
    if (!frame_take_struct(frame, &save->acknowledged_bytes, sizeof save->acknowledged_bytes) ||
        !watch_set(&save->state, EPOLLIN))
        abandon(save, SAVE_END_BROKEN);
}

void state_save_take(struct state_save *save, uint32_t call, struct frame frame)
{
    if (frame.type == FRAME_SAVE)
        begin(save, call, &frame);
    else if (frame.type == FRAME_ACK && call == save->call)
        acknowledge(save, &frame);
    else if (frame.type == FRAME_END_CALL && call == save->call)
        abandon(save, SAVE_END_OVERTAKEN);
}

void state_save_overtake(struct state_save *save)
{
    abandon(save, SAVE_END_OVERTAKEN);
}

void state_save_resume(struct state_save *save, struct frame *frame)
{
    for (struct kernel_status status; frame_take_struct(frame, &status, sizeof status);) {
        struct kernel *kernel = kernels_find(save->kernels, status.id);
        if (!kernel)
            return;
        kernel->turns = status.turns;
        kernel->lost |= status.is_lost != 0;
    }
}
