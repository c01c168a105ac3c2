#include "replay/processes.h"

#include <stdlib.h>

#include "common/json.h"
#include "common/timestamp.h"

#define MAX_TRANSCRIPT_BYTES (1 * MIB)

enum { LONGEST_PAUSE_MS = 10000 };
/* A replay may be that much slower than its original. */
enum { SLOWDOWN = 3, SLACK_MS = 10000, LONGEST_WAIT_FOR_OUTPUT_MS = 30000 };

static int64_t time_of(const struct record *step, enum record_field field)
{
    int64_t wall_ms = 0;
    return timestamp_parse(step->fields[field].data ?: "", &wall_ms) ? wall_ms : 0;
}

/* For a step that gave `pid`, the result has it. */
static struct span name_in(const struct record *step, struct arena *arena)
{
    struct span name = json_get_non_null(record_object(step, RECORD_JOB), "process");
    if (!name.data)
        name = json_get(record_object(step, RECORD_RESULT), "process");
    return json_string(name, arena);
}

static struct followed_process *find(const struct replay_processes *processes,
                                     const struct record *step)
{
    AUTO_ARENA struct arena arena = {0};
    if (!processes->followed || !op_is_process_step(record_op(step)))
        return NULL;
    struct span name = name_in(step, &arena);
    for (size_t i = 0; i < MAX_FOLLOWED_PROCESSES; i++)
        if (processes->followed[i].name && span_is(name, processes->followed[i].name))
            return &processes->followed[i];
    return NULL;
}

static void forget(struct followed_process *process)
{
    free(process->name);
    for (int i = 0; i < STREAM_COUNT; i++) {
        buf_free(&process->original.streams[i]);
        buf_free(&process->replay.streams[i]);
    }
    *process = (struct followed_process){0};
}

/* A free place has the time 0. If there is none, a session too has forgotten a process. */
static struct followed_process *find_stalest(const struct replay_processes *processes)
{
    struct followed_process *stalest = processes->followed;
    for (size_t i = 1; i < MAX_FOLLOWED_PROCESSES; i++)
        if (processes->followed[i].prompted.replay_ms < stalest->prompted.replay_ms)
            stalest = &processes->followed[i];
    return stalest;
}

static struct followed_process *follow(struct replay_processes *processes,
                                       const struct record *start)
{
    AUTO_ARENA struct arena arena = {0};
    if (!processes->followed)
        processes->followed = must_alloc(MAX_FOLLOWED_PROCESSES * sizeof *processes->followed);
    struct followed_process *process = find(processes, start) ?: find_stalest(processes);
    forget(process);
    struct span name = name_in(start, &arena);
    struct span pty = json_get_non_null(record_object(start, RECORD_JOB), "pty");
    process->name = must_strdup(name.data ?: "");
    process->has_terminal = pty.data && !span_is(pty, "false");
    return process;
}

static bool shows_end(struct span result)
{
    return span_is(json_get(result, "running"), "false") && !json_get(result, "output_open").data;
}

static bool is_start_that_reads(const struct record *step)
{
    return record_op(step) == OP_PROCESS_START &&
           json_number(json_get(record_object(step, RECORD_JOB), "wait_ms")) > 0;
}

int64_t processes_start_wait_ms(const struct record *start)
{
    if (is_start_that_reads(start) && shows_end(record_object(start, RECORD_RESULT)))
        return MAX_START_WAIT_MS;
    return (int64_t)json_number(json_get(record_object(start, RECORD_JOB), "wait_ms"));
}

static void add_read(struct process_transcript *transcript, const struct result_view *read)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        AUTO_ARENA struct arena arena = {0};
        struct span bytes = result_view_bytes(read, i, &arena);
        for (size_t at = 0; at < bytes.len; at++) {
            if (!transcript->is_in_line[i])
                transcript->lines++;
            transcript->is_in_line[i] = bytes.data[at] != '\n';
        }
        transcript->streams[i].max = MAX_TRANSCRIPT_BYTES;
        buf_add_span(&transcript->streams[i], bytes);
        if (read->streams[i].truncated || transcript->streams[i].overflowed)
            transcript->has_gap = true;
    }
    transcript->has_ended = shows_end(read->json);
}

static void add_original(struct followed_process *process, const struct record *read)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view result = result_view_decode(record_object(read, RECORD_RESULT), &arena);
    add_read(&process->original, &result);
    /* What two readers have read is no single stream. */
    if (span_is(json_get(record_object(read, RECORD_JOB), "attach"), "true"))
        process->original.has_gap = true;
}

/* Lines count, since their lengths vary with the times and numbers in them. */
static bool has_caught_up(const struct followed_process *process)
{
    if (process->replay.has_ended || process->original.has_ended)
        return process->replay.has_ended;
    return process->replay.lines >= process->original.lines;
}

int64_t processes_due_ms(const struct replay_processes *processes, const struct record *step)
{
    enum op op = record_op(step);
    if (!processes->prompted.replay_ms || op == OP_PROCESS_READ || op == OP_CLOSE)
        return 0;
    int64_t pause_ms = time_of(step, RECORD_STARTED_AT) - processes->prompted.original_ms;
    return processes->prompted.replay_ms + MIN(pause_ms, LONGEST_PAUSE_MS);
}

static int64_t choose_deadline(const struct followed_process *process, const struct record *read,
                               int64_t now_ms)
{
    int64_t took_ms = time_of(read, RECORD_FINISHED_AT) - process->prompted.original_ms;
    int64_t deadline_ms = MAX(process->prompted.replay_ms + SLOWDOWN * took_ms, now_ms) + SLACK_MS;
    if (process->original.has_ended)
        return deadline_ms;
    return MIN(deadline_ms, now_ms + LONGEST_WAIT_FOR_OUTPUT_MS);
}

int64_t processes_begin_read(struct replay_processes *processes, const struct record *read,
                             bool is_beside_turn, int64_t now_ms)
{
    struct followed_process *process = find(processes, read);
    if (!process)
        return 0;
    if (processes->read_run != record_int(read, RECORD_RUN)) {
        add_original(process, read);
        processes->read_run = record_int(read, RECORD_RUN);
        /* What it found may be the work of that turn, which the replay has yet to run. */
        processes->read_until_ms = is_beside_turn ? now_ms : choose_deadline(process, read, now_ms);
    }
    if (has_caught_up(process))
        return 0;
    return MIN(MAX(processes->read_until_ms - now_ms, 0), MAX_PROCESS_WAIT_MS);
}

static bool take_read(const struct replay_processes *processes, struct followed_process *process,
                      const struct result_view *result, int64_t now_ms)
{
    add_read(&process->replay, result);
    if (!has_caught_up(process) && now_ms < processes->read_until_ms)
        return false;
    /* Later reads need not wait for the same lines again. */
    process->replay.lines = MAX(process->replay.lines, process->original.lines);
    return true;
}

bool processes_take_result(struct replay_processes *processes, const struct record *step,
                           const struct result_view *result, int64_t now_ms)
{
    enum op op = record_op(step);
    struct followed_process *process =
        op == OP_PROCESS_START ? follow(processes, step) : find(processes, step);
    if (!process || op == OP_PROCESS_RESIZE)
        return true;
    if (op == OP_PROCESS_READ)
        return take_read(processes, process, result, now_ms);
    if (is_start_that_reads(step)) {
        add_original(process, step);
        add_read(&process->replay, result);
    }
    if (op == OP_PROCESS_KILL)
        process->was_signalled = true;
    process->prompted =
        (struct paired_time){.original_ms = time_of(step, RECORD_FINISHED_AT), .replay_ms = now_ms};
    processes->prompted = process->prompted;
    return true;
}

const struct followed_process *processes_find_ended(const struct replay_processes *processes,
                                                    const struct record *step)
{
    const struct followed_process *process = find(processes, step);
    bool reads = record_op(step) == OP_PROCESS_READ || is_start_that_reads(step);
    bool has_ended = process && reads && process->original.has_ended;
    return has_ended && !process->was_signalled ? process : NULL;
}

bool processes_may_run(const struct replay_processes *processes)
{
    for (size_t i = 0; processes->followed && i < MAX_FOLLOWED_PROCESSES; i++)
        if (processes->followed[i].name)
            return true;
    return false;
}

void processes_end_step(struct replay_processes *processes, const struct record *step)
{
    struct followed_process *process = find(processes, step);
    if (!process)
        return;
    bool was_killed =
        record_op(step) == OP_PROCESS_KILL && shows_end(record_object(step, RECORD_RESULT));
    if (process->original.has_ended || was_killed)
        forget(process);
    if (!processes_may_run(processes))
        processes->prompted = (struct paired_time){0};
}

void processes_forget(struct replay_processes *processes)
{
    for (size_t i = 0; processes->followed && i < MAX_FOLLOWED_PROCESSES; i++)
        forget(&processes->followed[i]);
    free(processes->followed);
    *processes = (struct replay_processes){0};
}
