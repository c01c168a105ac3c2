#include "session/processes.h"

#include <signal.h>
#include <string.h>

#include "common/clock.h"
#include "common/thread.h"
#include "guest/layout.h"
#include "job/process_output.h"
#include "session/processes_state.h"

enum { KILL_TIMEOUT_MS = 2000, LONGEST_KILL_PAUSE_MS = 50 };
/* init's buffers are in the session's memory. With every place full, output takes a quarter. */
enum { MEMORY_PER_STREAM = 4 * STREAM_COUNT * PROCESS_PLACES, MEMORY_PER_STDIN = 32 };
/* Escapes and base64 can make each of the two streams over seven times longer. */
enum { RESULT_PER_STREAM = 8 * STREAM_COUNT };

static bool answer_again(struct session *session, const struct process_entry *entry,
                         struct result *result, struct error *err)
{
    struct process_state states[PROCESS_PLACES];
    if (!processes_list_states(session, states, err))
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

static const struct process_entry *find_by_serial(const struct process_table *table,
                                                  uint64_t serial)
{
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        if (table->entries[place].serial == serial)
            return &table->entries[place];
    return NULL;
}

bool session_process_find_name(struct session *session, struct job *step, struct result *result,
                               struct error *err)
{
    HOLD(&session->processes.mutex);
    struct process_table *table = &session->processes.table;
    struct process_state states[PROCESS_PLACES];
    if (!processes_list_states(session, states, err))
        return false;
    /* A step that has acted already may have ended its process. */
    struct done_step done;
    const struct process_entry *entry =
        process_table_find_step(table, step, &done)
            ? find_by_serial(table, done.serial)
            : process_table_find_pid(table, step->process.pid, states);
    if (entry)
        step->process.name = arena_copy(&step->arena, span_of(entry->name));
    else
        result_fail(result, STATUS_INVALID, "process_not_found",
                    "no process that a step has started is running with the pid %u",
                    step->process.pid);
    return true;
}

/* The session's own variables, and then the step's, come after these and so replace them. */
static void add_start_fields(const struct session *session, const struct job *step,
                             struct buf *fields)
{
    frame_field_add(fields, FIELD_VARIABLE, "PYTHONUNBUFFERED=1");
    if (step->process.rows)
        frame_field_add(fields, FIELD_VARIABLE, "TERM=xterm-256color");
    if (step->process.login)
        frame_field_add(fields, FIELD_VARIABLE,
                        session_skips_startup_files(session)
                            ? "BASH_ENV=" GUEST_FOLDER "/bash/system_profile.sh"
                            : "BASH_ENV=" GUEST_FOLDER "/bash/login.sh");
    session_add_variables(session, fields);
    frame_field_add_all(fields, FIELD_VARIABLE, step->env);
    AUTO_ARENA struct arena arena = {0};
    frame_field_add(fields, FIELD_FOLDER, step->process.cwd);
    const char *arguments[] = {"bash", "--noprofile", step->process.login ? "-lc" : "-c", "--",
                               arena_copy(&arena, step->code)};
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
                    .ends_stdin = step->process.eof,
                    .kill_after_ms = step->process.kill_after_ms,
                    .reader = step->process.reader ? STARTING_READER : 0,
                    .terminal = {.rows = step->process.rows, .cols = step->process.cols}},
        .fields = buf_span(&fields),
    };
    session_note_change(session);
    session_favour_processes(session, clock_ms() + PROCESS_FAVOUR_MS);
    if (!processes_call(session, entry, call, &reply, err))
        return false;
    if (reply.report.refusal) {
        result_fail(result, STATUS_INVALID, "process_refused", "%s", buf_text(&reply.rest));
        return true;
    }
    process_table_fill(&session->processes.table, entry, step, clock_ms());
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
    if (!processes_list_states(session, states, err))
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
    /* Its answer to this is not to be held back. */
    for (size_t i = 0; i < PROCESS_READERS; i++)
        entry->readers[i].paced_ms = 0;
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
