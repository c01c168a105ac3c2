#include "session/processes.h"

#include <signal.h>
#include <string.h>

#include "common/clock.h"
#include "common/json_write.h"
#include "common/signal_name.h"
#include "common/thread.h"
#include "job/process_output.h"
#include "session/processes_state.h"

enum { KILL_TIMEOUT_MS = 2000, LONGEST_KILL_PAUSE_MS = 50 };
/* init's buffers are in the session's memory. With every place full, output takes a quarter. */
enum { MEMORY_PER_STREAM = 4 * STREAM_COUNT * PROCESS_PLACES, MEMORY_PER_STDIN = 32 };
/* Escapes and base64 can make each of the two streams over seven times longer. */
enum { RESULT_PER_STREAM = 8 * STREAM_COUNT };
enum { LIST_ENTRY_BYTES = 4096 };

static bool list_states(struct session *session, struct process_state states[PROCESS_PLACES],
                        struct error *err)
{
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    struct process_call call = {.request.action = PROCESS_LIST};
    if (!processes_call(session, NULL, call, &reply, err))
        return false;
    memset(states, 0, PROCESS_PLACES * sizeof *states);
    memcpy(states, buf_text(&reply.rest), MIN(reply.rest.len, PROCESS_PLACES * sizeof *states));
    return true;
}

static bool answer_again(struct session *session, const struct process_entry *entry,
                         struct result *result, struct error *err)
{
    struct process_state states[PROCESS_PLACES];
    if (!list_states(session, states, err))
        return false;
    processes_answer(&states[entry - session->processes.table.entries], result);
    return true;
}

static void note_done(struct session *session, const struct job *step,
                      const struct process_entry *entry)
{
    process_table_note_step(&session->processes.table, step,
                            (struct done_step){.serial = entry->serial});
}

/* The session's own variables, and then the step's, come after these and so replace them. */
static void add_start_fields(const struct session *session, const struct job *step,
                             struct buf *fields)
{
    frame_field_add(fields, FIELD_VARIABLE, "PYTHONUNBUFFERED=1");
    if (step->process.rows)
        frame_field_add(fields, FIELD_VARIABLE, "TERM=xterm-256color");
    frame_field_add_all(fields, FIELD_VARIABLE, session->variables);
    frame_field_add_all(fields, FIELD_VARIABLE, step->env);
    AUTO_ARENA struct arena arena = {0};
    frame_field_add(fields, FIELD_OPTION,
                    arena_printf(&arena, FOLDER_OPTION "%s", step->process.cwd));
    const char *arguments[] = {"bash", "-c", "--", arena_copy(&arena, step->code)};
    frame_field_add_all(fields, FIELD_ARGUMENT,
                        (struct strings){.items = arguments, .count = ARRAY_LEN(arguments)});
}

static size_t choose_kept_bytes(const struct session *session, size_t max_result_bytes)
{
    AUTO_ARENA struct arena arena = {0};
    size_t wanted = MIN(session->limits.output_bytes, max_result_bytes / RESULT_PER_STREAM);
    wanted = MIN(wanted, session->limits.memory_mb * MIB / MEMORY_PER_STREAM);
    return process_output_kept_bytes(
        process_output_terminal_secrets(session->secret_values, &arena), wanted);
}

static void refuse_start(struct process_table *table, const char *name, struct result *result)
{
    if (process_table_find(table, name))
        result_fail(result, STATUS_INVALID, "process_conflict",
                    "the process \"%s\" is running; kill it, or choose another name", name);
    else
        result_fail(result, STATUS_REJECTED, "too_many_processes",
                    "the session has %d processes running; kill one", PROCESS_PLACES);
}

static bool start_in(struct session *session, struct process_entry *entry, const struct job *step,
                     struct result *result, struct error *err)
{
    AUTO_BUF struct buf fields = {.max = FRAME_MAX_PAYLOAD - sizeof(struct process_request)};
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    add_start_fields(session, step, &fields);
    if (fields.overflowed) {
        result_fail(result, STATUS_INVALID, "too_large",
                    "the command and all of its variables take over 1 MiB; give fewer");
        return true;
    }
    struct process_call call = {
        .request = {.action = PROCESS_START,
                    .kept_bytes = session->processes.kept_bytes,
                    .terminal = {.rows = step->process.rows, .cols = step->process.cols}},
        .fields = buf_span(&fields),
    };
    session_note_change(session);
    session_note_process_start(session);
    if (!processes_call(session, entry, call, &reply, err))
        return false;
    if (reply.report.refusal) {
        result_fail(result, STATUS_INVALID, "process_refused", "%s", buf_text(&reply.rest));
        return true;
    }
    process_table_fill(&session->processes.table, entry, step);
    note_done(session, step, entry);
    processes_answer(&reply.report.state, result);
    return true;
}

bool session_process_start(struct session *session, const struct job *step, size_t max_result_bytes,
                           struct result *result, struct error *err)
{
    struct process_record *record = &session->processes;
    HOLD(&record->mutex);
    struct done_step done;
    if (process_table_find_step(&record->table, step, &done)) {
        const struct process_entry *started = processes_find(session, step, &done, result);
        return !started || answer_again(session, started, result, err);
    }
    struct process_state states[PROCESS_PLACES];
    if (!list_states(session, states, err))
        return false;
    struct process_entry *entry = process_table_choose(&record->table, step->process.name, states);
    if (!entry) {
        refuse_start(&record->table, step->process.name, result);
        return true;
    }
    record->kept_bytes = choose_kept_bytes(session, max_result_bytes);
    return start_in(session, entry, step, result, err);
}

static void refuse_write(enum process_refusal why, const struct job *step, size_t max_bytes,
                         struct result *result)
{
    if (why == PROCESS_STDIN_FULL)
        result_fail(result, STATUS_REJECTED, "stdin_full",
                    "a session's processes may leave %zu KiB of stdin unread, so none of this was "
                    "written; send less at a time, once they have read more",
                    max_bytes / KIB);
    else
        result_fail(result, STATUS_INVALID, "stdin_closed",
                    "the process \"%s\" has ended, or its stdin is closed; process.read says which",
                    step->process.name);
}

bool session_process_write(struct session *session, const struct job *step, struct result *result,
                           struct error *err)
{
    HOLD(&session->processes.mutex);
    struct done_step done;
    const struct process_entry *entry = processes_find(session, step, &done, result);
    if (!entry || done.serial)
        return !entry || answer_again(session, entry, result, err);
    size_t max_bytes = session->limits.memory_mb * MIB / MEMORY_PER_STDIN;
    AUTO_PROCESS_REPLY struct process_reply reply = {.report.refusal = PROCESS_STDIN_FULL};
    struct process_call call = {
        .request = {.action = PROCESS_WRITE,
                    .max_stdin_bytes = max_bytes,
                    .ends_stdin = step->process.eof},
        .stdin_bytes = step->stdin_bytes.bytes,
    };
    session_note_change(session);
    if (call.stdin_bytes.len <= max_bytes && !processes_call(session, entry, call, &reply, err))
        return false;
    if (reply.report.refusal) {
        refuse_write((enum process_refusal)reply.report.refusal, step, max_bytes, result);
        return true;
    }
    note_done(session, step, entry);
    processes_answer(&reply.report.state, result);
    return true;
}

bool session_process_resize(struct session *session, const struct job *step, struct result *result,
                            struct error *err)
{
    HOLD(&session->processes.mutex);
    struct done_step done;
    const struct process_entry *entry = processes_find(session, step, &done, result);
    if (entry && !entry->has_terminal)
        result_fail(result, STATUS_INVALID, "process_refused",
                    "the process \"%s\" has no terminal; start it with `pty`", entry->name);
    if (!entry || !entry->has_terminal)
        return true;
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    struct process_call call = {
        .request = {.action = PROCESS_RESIZE,
                    .terminal = {.rows = step->process.rows, .cols = step->process.cols}}};
    if (!processes_call(session, entry, call, &reply, err))
        return false;
    processes_answer(&reply.report.state, result);
    return true;
}

/* *serial is 0 the first time, and again once nothing is left to wait for. */
static bool signal_once(struct session *session, const struct job *step, uint64_t *serial,
                        struct result *result, struct error *err)
{
    HOLD(&session->processes.mutex);
    struct done_step done = {0};
    struct process_entry *entry =
        *serial ? process_table_find(&session->processes.table, step->process.name)
                : processes_find(session, step, &done, result);
    if (!entry || (*serial && entry->serial != *serial)) {
        *serial = 0;
        return true;
    }
    if (done.serial)
        return answer_again(session, entry, result, err);
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    struct process_call call = {
        .request = {.action = PROCESS_SIGNAL, .signal = (uint64_t)step->process.signal}};
    session_note_change(session);
    if (!processes_call(session, entry, call, &reply, err))
        return false;
    if (!*serial)
        note_done(session, step, entry);
    processes_answer(&reply.report.state, result);
    if (!reply.report.state.running)
        entry->end_was_read = true;
    bool some_live = reply.report.count || reply.report.state.running;
    *serial = some_live && step->process.signal == SIGKILL ? entry->serial : 0;
    return true;
}

/* Those that have left the group are signalled one by one, and may fork meanwhile. */
bool session_process_kill(struct session *session, const struct job *step, struct result *result,
                          struct error *err)
{
    int64_t deadline_ms = clock_ms() + KILL_TIMEOUT_MS;
    uint64_t serial = 0;
    for (int64_t pause_ms = 1;; pause_ms = MIN(2 * pause_ms, LONGEST_KILL_PAUSE_MS)) {
        if (!signal_once(session, step, &serial, result, err))
            return false;
        if (!serial || clock_ms() >= deadline_ms)
            return true;
        /* Dying takes CPU time too. */
        if (pause_ms == LONGEST_KILL_PAUSE_MS)
            session_lend_weight(session);
        clock_sleep_ms(pause_ms);
    }
}

static uint64_t count_unread(const struct process_entry *entry, const struct process_state *state)
{
    uint64_t unread = 0;
    for (int i = 0; i < STREAM_COUNT; i++)
        unread += state->written[i] - MIN(entry->read_to[i], state->written[i]);
    return unread;
}

static void put_entry(struct buf *out, const struct process_entry *entry,
                      const struct process_state *state)
{
    struct result described = {0};
    processes_answer(state, &described);
    json_open_object(out, NULL);
    json_put_text(out, "process", entry->name);
    json_put_text(out, "command", entry->command);
    json_put_bool(out, "pty", entry->has_terminal);
    process_answer_put(out, &described.process);
    if (!state->running)
        json_put_int(out, "exit_code", described.execution.exit_code);
    if (described.execution.signal)
        json_put_text(out, "signal", signal_name(described.execution.signal).text);
    json_put_int(out, "unread_bytes", (int64_t)count_unread(entry, state));
    json_close_object(out);
}

/* The place of the oldest that started after that serial, or PROCESS_PLACES. */
static size_t find_next(const struct process_entry *entries, uint64_t after)
{
    size_t next = PROCESS_PLACES;
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        if (entries[place].serial > after &&
            (next == PROCESS_PLACES || entries[place].serial < entries[next].serial))
            next = place;
    return next;
}

bool session_process_list(struct session *session, struct result *result, struct error *err)
{
    HOLD(&session->processes.mutex);
    const struct process_entry *entries = session->processes.table.entries;
    struct process_state states[PROCESS_PLACES];
    if (!list_states(session, states, err))
        return false;
    struct buf *out = &result->process.list;
    out->max = (size_t)PROCESS_PLACES * LIST_ENTRY_BYTES;
    json_open_array(out, NULL);
    for (size_t place = find_next(entries, 0); place < PROCESS_PLACES;
         place = find_next(entries, entries[place].serial))
        put_entry(out, &entries[place], &states[place]);
    json_close_array(out);
    result->execution.ran = true;
    return true;
}

static bool count_once(struct session *session, struct process_report *report, struct error *err)
{
    HOLD(&session->processes.mutex);
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    struct process_call call = {.request.action = PROCESS_COUNT};
    if (!processes_call(session, NULL, call, &reply, err))
        return false;
    *report = reply.report;
    return true;
}

/* The child of a save that was given up may take a moment to go, and is none of the user's. */
bool session_count_processes(struct session *session, uint32_t *count, struct error *err)
{
    enum { SAVE_END_TIMEOUT_MS = 5000, SAVE_END_PAUSE_MS = 10 };
    int64_t deadline_ms = clock_ms() + SAVE_END_TIMEOUT_MS;
    for (struct process_report report; count_once(session, &report, err);) {
        *count = (uint32_t)report.count;
        if (!report.count || !report.is_saving || clock_ms() >= deadline_ms)
            return true;
        clock_sleep_ms(SAVE_END_PAUSE_MS);
    }
    return false;
}

bool session_has_unread_processes(struct session *session, bool *has_unread, struct error *err)
{
    HOLD(&session->processes.mutex);
    const struct process_entry *entries = session->processes.table.entries;
    struct process_state states[PROCESS_PLACES];
    *has_unread = false;
    if (!session->processes.table.last_serial)
        return true;
    if (!list_states(session, states, err))
        return false;
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        if (entries[place].serial &&
            (!entries[place].end_was_read || count_unread(&entries[place], &states[place])))
            *has_unread = true;
    return true;
}
