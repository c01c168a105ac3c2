/* The functions of session/processes.h that are about all of a session's processes. */
#include "session/processes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/signal_name.h"
#include "common/thread.h"
#include "session/processes_state.h"

enum { LIST_ENTRY_BYTES = MAX_DESCRIPTION_BYTES + 2048 };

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
    described.process.output_open = !state->running && !process_has_finished(state);
    json_open_object(out, NULL);
    json_put_text(out, "process", entry->name);
    for (struct json_members it = {.rest = buf_span(&entry->description)}; json_next(&it);)
        json_put_member(out, it.key, it.value);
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
    if (!processes_list_states(session, states, err))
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
    if (!processes_list_states(session, states, err))
        return false;
    for (size_t place = 0; place < PROCESS_PLACES; place++)
        if (entries[place].serial &&
            (!entries[place].end_was_read || count_unread(&entries[place], &states[place])))
            *has_unread = true;
    return true;
}
