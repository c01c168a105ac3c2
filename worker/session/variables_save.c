#include <inttypes.h>
#include <poll.h>

#include "common/clock.h"
#include "sandbox/pool_memory.h"
#include "session/saved_state.h"

enum { BUSY_PAUSE_MS = 20 };

struct save {
    struct session *session;
    struct sandbox *call;
    const struct variables_sink *sink;
    struct variables_report *report;
    struct error *err;
    int64_t deadline_ms;
    int64_t ask_at_ms;                           /* 0 once it has asked. */
    uint64_t received_bytes, acknowledged_bytes; /* Of states and reports. */
    uint64_t written_bytes;
    struct interpreter_copies interpreters;
    bool is_awaited[MAX_KERNELS]; /* For each of those: it has a state, and has yet to report. */
    bool has_statuses;
    enum save_outcome outcome; /* Set by whatever returns false. */
};

static bool stop(struct save *save, enum save_outcome outcome)
{
    save->outcome = outcome;
    return false;
}

static bool skip_for_memory(struct save *save)
{
    error_format(save->err, ERR_NO_MEMORY,
                 "saving the variables does not fit in the session's memory (%u MB); delete some, "
                 "or open a session with a higher limits.memory_mb",
                 save->session->limits.memory_mb);
    return stop(save, SAVE_SKIPPED);
}

static bool stop_as_overtaken(struct save *save)
{
    error_format(save->err, ERR_CONFLICT, "the session was needed for something else");
    return stop(save, SAVE_OVERTAKEN);
}

static bool fail_container(struct save *save)
{
    error_format(save->err, ERR_SYSTEM, "the container sent an unexpected frame");
    sandbox_fail_all(save->session->box, save->err);
    return stop(save, SAVE_FAILED);
}

static void ask(struct save *save)
{
    struct save_request request = {
        .limit_bytes = (uint64_t)(save->sink->memory_mb - CONTAINER_OVERHEAD_MB) * MIB,
        .names_only = save->sink->names_only,
    };
    sandbox_send(save->call, FRAME_SAVE, SPAN_OF_STRUCT(request), (struct span){0});
    sandbox_flush(save->call);
    save->ask_at_ms = 0;
}

static bool write_to_sink(struct save *save, struct span bytes)
{
    save->written_bytes += bytes.len;
    return save->sink->write(save->sink->context, bytes, save->err) || stop(save, SAVE_FAILED);
}

static void list_interpreters(struct save *save)
{
    struct arena *arena = &save->report->arena;
    struct saved_interpreters *saved = &save->report->interpreters;
    save->interpreters = interpreters_copy(&save->session->interpreters, arena);
    saved->count = save->interpreters.count;
    saved->items = arena_alloc(arena, saved->count * sizeof *saved->items);
    for (size_t i = 0; i < saved->count; i++) {
        const struct interpreter *each = &save->interpreters.items[i];
        saved->items[i] = (struct saved_interpreter){.name = each->name,
                                                     .language = each->language->name,
                                                     .cwd = each->cwd,
                                                     .turns = each->turns};
    }
}

static bool take_statuses(struct save *save, struct frame *frame)
{
    if (save->has_statuses)
        return fail_container(save);
    save->has_statuses = true;
    size_t i = 0;
    for (struct kernel_status status; frame_take_struct(frame, &status, sizeof status); i++) {
        while (i < save->interpreters.count && save->interpreters.items[i].id != status.id)
            i++;
        /* A step has started it since they were listed. */
        if (i == save->interpreters.count)
            return stop_as_overtaken(save);
        save->is_awaited[i] = status.has_state;
        save->report->interpreters.items[i].kernel_turns = status.turns;
        save->report->interpreters.items[i].is_lost = status.is_lost;
        if (status.is_lost)
            save->report->state_lost = true;
    }
    return write_to_sink(save, span_of(SAVED_STATE_MARK));
}

/* The index of the interpreter whose state and report come next, or their count. */
static size_t awaited(const struct save *save)
{
    size_t i = 0;
    while (i < save->interpreters.count && !save->is_awaited[i])
        i++;
    return i;
}

static void acknowledge(struct save *save, struct span bytes)
{
    save->received_bytes += bytes.len;
    if (save->received_bytes < save->acknowledged_bytes + STATE_WINDOW_BYTES / 4)
        return;
    save->acknowledged_bytes = save->received_bytes;
    sandbox_send(save->call, FRAME_ACK, SPAN_OF_STRUCT(save->received_bytes), (struct span){0});
    sandbox_flush(save->call);
}

static bool skip_for_size(struct save *save, const char *whose, uint64_t max_bytes)
{
    error_format(save->err, ERR_TOO_LARGE,
                 "the %s variables take over %" PRIu64 " MB, which is the most that can be saved; "
                 "delete some",
                 whose, max_bytes / MIB);
    return stop(save, SAVE_SKIPPED);
}

static bool take_state(struct save *save, size_t index, struct span bytes)
{
    uint64_t *state_bytes = &save->report->interpreters.items[index].state_bytes;
    *state_bytes += bytes.len;
    if (save->interpreters.items[index].language->inspector == INSPECTOR_BASH &&
        *state_bytes > MAX_SHELL_STATE_BYTES)
        return skip_for_size(save, "shell's", MAX_SHELL_STATE_BYTES);
    if (save->written_bytes + bytes.len > save->sink->max_bytes)
        return skip_for_size(save, "session's", save->sink->max_bytes);
    acknowledge(save, bytes);
    return write_to_sink(save, bytes);
}

static bool take_report(struct save *save, size_t index, struct span fields)
{
    struct strings secrets = save->session->secret_values;
    save->is_awaited[index] = false;
    acknowledge(save, fields);
    if (kernel_report_check(fields, secrets, save->err)) {
        kernel_report_add_names(fields, &save->interpreters.items[index], secrets, save->report);
        return true;
    }
    if (save->err->code == ERR_NO_MEMORY)
        return skip_for_memory(save);
    error_prefix(save->err, "the variables could not be saved");
    return stop(save, SAVE_SKIPPED);
}

static bool take_end(struct save *save, struct frame *frame)
{
    uint64_t how = 0;
    if (!frame_take_struct(frame, &how, sizeof how))
        return fail_container(save);
    switch (how) {
    case SAVE_END_WHOLE:
        return save->has_statuses ? stop(save, SAVE_DONE) : fail_container(save);
    case SAVE_END_OVERTAKEN:
        return stop_as_overtaken(save);
    case SAVE_END_BUSY:
        save->ask_at_ms = clock_ms() + BUSY_PAUSE_MS;
        return true;
    case SAVE_END_NO_MEMORY:
        return skip_for_memory(save);
    default:
        error_format(save->err, ERR_INVALID,
                     "the variables could not be saved: the interpreter has died, or " REPORT_FOLDER
                     " is full");
        return stop(save, SAVE_SKIPPED);
    }
}

static bool take_frame(struct save *save, struct frame *frame)
{
    if (frame->type == FRAME_KERNELS)
        return take_statuses(save, frame);
    if (frame->type == FRAME_SAVE)
        return take_end(save, frame);
    size_t index = awaited(save);
    if (frame->type == FRAME_DATA && index < save->interpreters.count)
        return take_state(save, index, frame->payload);
    if (frame->type == FRAME_STDOUT && index < save->interpreters.count)
        return take_report(save, index, frame->payload);
    return fail_container(save);
}

/* Returns whether the save goes on. */
static bool step(struct save *save)
{
    struct pollfd others[] = {{.fd = save->sink->cancel_fd, .events = POLLIN},
                              {.fd = save->session->ending, .events = POLLIN}};
    if (clock_ms() >= save->deadline_ms) {
        error_format(
            save->err, ERR_INVALID,
            "saving the variables took over %u ms; delete some, or end the work that keeps "
            "the interpreter busy",
            save->sink->timeout_ms);
        return stop(save, SAVE_SKIPPED);
    }
    if (save->ask_at_ms && clock_ms() >= save->ask_at_ms)
        ask(save);
    struct frame frame;
    switch (sandbox_receive(save->call, &frame, save->ask_at_ms ?: save->deadline_ms, others,
                            ARRAY_LEN(others), save->err)) {
    case RECEIVE_FRAME:
        return take_frame(save, &frame);
    case RECEIVE_INTERRUPTED:
        return stop_as_overtaken(save);
    case RECEIVE_FAILED:
        return stop(save, SAVE_FAILED);
    default:
        return true;
    }
}

enum save_outcome session_save_variables(struct session *session, const struct variables_sink *sink,
                                         struct variables_report *report, struct error *err)
{
    /* Closing it ends a save that has not ended by itself. */
    AUTO_CALL struct sandbox *call = sandbox_open_call(session->box);
    struct save save = {.session = session,
                        .call = call,
                        .sink = sink,
                        .report = report,
                        .err = err,
                        .deadline_ms = clock_ms() + sink->timeout_ms};
    list_interpreters(&save);
    if (!call) {
        error_format(err, ERR_UNAVAILABLE, "the session has too many steps under way");
        return SAVE_SKIPPED;
    }
    ask(&save);
    while (step(&save))
        ;
    return save.outcome;
}
