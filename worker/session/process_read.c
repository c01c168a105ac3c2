#include "session/process_read.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/thread.h"
#include "job/process_output.h"
#include "session/processes_state.h"

/* A little output is often followed at once by more, or by the end. Giving all of that together
 * saves the reader a step. */
enum { GATHER_MS = 10, GATHER_BELOW_BYTES = 16384 };
/* A named reader reads again at once, and each read is a row in the audit. So after a burst, its
 * small reads come no faster than this. */
enum { PACE_MS = 250, BURST_READS = 12 };

/* What one request has brought. */
struct reading {
    struct process_reader *reader;
    struct process_reply reply;
    struct buf text[STREAM_COUNT];
    uint64_t lost_bytes[STREAM_COUNT];
    struct done_step range;
    bool is_repeat; /* The range is one that this step has read before. */
};

static void reading_free(struct reading *reading)
{
    process_reply_free(&reading->reply);
    for (int i = 0; i < STREAM_COUNT; i++)
        buf_free(&reading->text[i]);
}

static void take_stream(struct reading *reading, int stream, struct strings secrets)
{
    const struct process_report *report = &reading->reply.report;
    struct span bytes = buf_span(&reading->reply.streams[stream]);
    uint64_t wanted_from = reading->range.from[stream];
    uint64_t from = MAX(report->from[stream], wanted_from);
    bool has_ended = !report->state.running && !report->state.is_open[stream] &&
                     from + bytes.len == report->state.written[stream];
    struct output_window window = {
        .bytes = bytes,
        .follows_loss = from > wanted_from,
        .is_last = has_ended || reading->is_repeat,
        .was_killed = has_ended && WIFSIGNALED((int)report->state.wait_status),
    };
    struct output_taken taken = process_output_take(secrets, &window, &reading->text[stream]);
    reading->lost_bytes[stream] = from - wanted_from + taken.skipped;
    reading->range.to[stream] = from + taken.used;
}

static bool fetch(struct session *session, const struct process_entry *entry,
                  struct reading *reading, struct error *err)
{
    struct process_call call = {.request.action = PROCESS_READ,
                                .max_output_bytes = session->processes.kept_bytes};
    reading->is_repeat = reading->range.has_read;
    if (!reading->is_repeat)
        call.request.reader = (uint64_t)(reading->reader - entry->readers);
    reading->range.has_read = true;
    reading->range.serial = entry->serial;
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (!reading->is_repeat)
            reading->range.from[i] = reading->reader->read_to[i];
        call.request.from[i] = reading->range.from[i];
        call.request.to[i] = reading->is_repeat ? reading->range.to[i] : UINT64_MAX;
    }
    if (!processes_call(session, entry, call, &reading->reply, err))
        return false;
    AUTO_ARENA struct arena arena = {0};
    struct strings secrets = session->secret_values;
    if (entry->has_terminal)
        secrets = process_output_terminal_secrets(secrets, &arena);
    for (int i = 0; i < STREAM_COUNT; i++)
        take_stream(reading, i, secrets);
    return true;
}

static uint64_t count_taken(const struct reading *reading)
{
    uint64_t bytes = 0;
    for (int i = 0; i < STREAM_COUNT; i++)
        bytes += reading->range.to[i] - reading->range.from[i];
    return bytes;
}

static int share_news_call(struct session *session, uint64_t news)
{
    struct process_record *record = &session->processes;
    if (record->awaited_news != news)
        sandbox_close_call(&record->news_call);
    if (!record->news_call) {
        struct process_request request = {.action = PROCESS_AWAIT, .news = news};
        record->awaited_news = news;
        record->news_call = sandbox_open_call(session->box);
        if (!record->news_call)
            return -1;
        sandbox_send(record->news_call, FRAME_PROCESS, SPAN_OF_STRUCT(request), (struct span){0});
        sandbox_flush(record->news_call);
    }
    return fcntl(sandbox_fd(record->news_call), F_DUPFD_CLOEXEC, 0);
}

/* A named reader also waits for what the process's children write. */
static bool is_at_end(const struct reading *reading)
{
    const struct process_state *state = &reading->reply.report.state;
    return reading->reader->name ? process_has_finished(state) : !state->running;
}

static bool commit(struct session *session, struct process_entry *entry, const struct job *step,
                   const struct reading *reading, struct error *err)
{
    struct process_reader *reader = reading->reader;
    bool has_ended = !reading->reply.report.state.running;
    /* Its reader may now count on files that it has written. */
    if (count_taken(reading) || has_ended != entry->end_was_read)
        session_note_change(session);
    if (count_taken(reading))
        process_table_note_step(&session->processes.table, step, reading->range);
    entry->end_was_read = has_ended;
    reader->has_seen_end = is_at_end(reading);
    struct process_call hold = {
        .request = {.action = PROCESS_HOLD, .reader = (uint64_t)(reader - entry->readers)}};
    for (int i = 0; i < STREAM_COUNT; i++) {
        hold.request.from[i] = reader->read_to[i] = reading->range.to[i];
        entry->read_to[i] = MAX(entry->read_to[i], reader->read_to[i]);
    }
    if (!reader->name || reader->has_seen_end || !count_taken(reading))
        return true;
    if (count_taken(reading) < GATHER_BELOW_BYTES)
        reader->paced_ms = MAX(reader->paced_ms, clock_ms() - BURST_READS * PACE_MS) + PACE_MS;
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    return processes_call(session, entry, hold, &reply, err);
}

static void answer(const struct reading *reading, struct result *result)
{
    struct process_state state = reading->reply.report.state;
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct capture *stream = &result->execution.streams[i];
        capture_free(stream);
        *stream = capture_create(reading->text[i].len);
        capture_add(stream, buf_span(&reading->text[i]));
        result->process.lost_bytes[i] = reading->lost_bytes[i];
        /* A reader stops at the end, so that must come with the last of the output. */
        if (reading->is_repeat && reading->range.to[i] < state.written[i])
            state.running = true;
    }
    processes_answer(&state, result);
    result->process.output_open = !state.running && !is_at_end(reading);
}

/* NULL, with the result made, if the step's process or its reader is missing. */
static struct process_entry *find_with_reader(struct session *session, const struct job *step,
                                              struct reading *reading, struct result *result)
{
    struct process_entry *entry = processes_find(session, step, &reading->range, result);
    if (!entry)
        return NULL;
    reading->reader = process_entry_reader(entry, &step->process, clock_ms());
    if (reading->reader)
        return entry;
    result_fail(result, STATUS_INVALID, "reader_not_found",
                "the process has no reader \"%s\", and keeps the %d that read last; add one with "
                "`attach`",
                step->process.reader, PROCESS_READERS - 1);
    return NULL;
}

/* With `gathers`, it may do nothing but set that. */
static bool read_once(struct session *session, const struct job *step, struct process_wait *wait,
                      bool *gathers, struct result *result, struct error *err)
{
    HOLD(&session->processes.mutex);
    __attribute__((cleanup(reading_free))) struct reading reading = {0};
    struct process_entry *entry = find_with_reader(session, step, &reading, result);
    if (!entry || !fetch(session, entry, &reading, err))
        return !entry;
    if (wait)
        wait->process_started_ms = entry->started_ms;
    const struct process_report *report = &reading.reply.report;
    uint64_t taken = count_taken(&reading);
    bool may_hold_back = wait && !is_at_end(&reading) && !reading.is_repeat &&
                         taken < MIN(GATHER_BELOW_BYTES, session->processes.kept_bytes);
    if (may_hold_back && !taken) {
        wait->waits = true;
        wait->news_fd = share_news_call(session, report->news);
    } else if (may_hold_back && reading.reader->paced_ms > clock_ms()) {
        wait->waits = true;
        wait->retry_ms = reading.reader->paced_ms;
    } else if (may_hold_back && gathers && report->quiet_ms < GATHER_MS) {
        *gathers = true;
    } else {
        if (!reading.is_repeat && !commit(session, entry, step, &reading, err))
            return false;
        answer(&reading, result);
        result->process.has_terminal = entry->has_terminal;
    }
    return true;
}

/* Leaves *news_fd alone if there is nothing to wait for. */
static bool look_for_end(struct session *session, const struct job *start, int *news_fd,
                         struct error *err)
{
    HOLD(&session->processes.mutex);
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    struct process_call call = {.request.action = PROCESS_STATE};
    const struct process_entry *entry =
        process_table_find(&session->processes.table, start->process.name);
    if (!entry || !processes_call(session, entry, call, &reply, err))
        return !entry;
    if (reply.report.state.running)
        *news_fd = share_news_call(session, reply.report.news);
    return true;
}

bool session_process_await_end(struct session *session, const struct job *start, struct error *err)
{
    int64_t deadline_ms = clock_ms() + start->process.wait_ms;
    while (clock_ms() < deadline_ms) {
        AUTO_FD int news_fd = -1;
        if (!look_for_end(session, start, &news_fd, err))
            return false;
        if (news_fd < 0 || !fd_wait_readable(news_fd, clock_left_ms(deadline_ms)))
            break;
    }
    return true;
}

bool session_process_read(struct session *session, const struct job *step,
                          struct process_wait *wait, struct result *result, struct error *err)
{
    bool gathers = false;
    if (!read_once(session, step, wait, &gathers, result, err))
        return false;
    if (!gathers)
        return true;
    clock_sleep_ms(GATHER_MS);
    return read_once(session, step, wait, NULL, result, err);
}
