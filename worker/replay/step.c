#include "replay/step.h"

#include <inttypes.h>

#include "common/clock.h"
#include "replay/send.h"

/* So that a talkative process does not fill the audit with reads. */
enum { BETWEEN_READS_MS = 100 };

static struct listed_step current_step(const struct replay_slot *slot)
{
    return slot->steps ? listed_step_in_row(slot->steps, slot->next_step) : (struct listed_step){0};
}

static void wait_until(struct replay_slot *slot, int64_t due_ms)
{
    slot->task = TASK_WAIT;
    slot->due_ms = due_ms;
}

static bool finish(const struct replay *replay, struct replay_slot *slot,
                   enum replay_outcome outcome, const struct buf *line, struct error *err)
{
    slot->next_step++;
    return slot_runs_ancestor(slot) ||
           replay->options->report(replay->options->context, outcome, buf_span(line), err);
}

/* Without this step the session's state is unknown, and a difference would mean nothing. */
static void halt_session(struct replay_slot *slot, const struct replay_skip *cause, int64_t run)
{
    if (slot->steps && !slot->halt.reason && !cause->changed_nothing)
        slot->halt = skip_because(cause->reason, "its session cannot go past run %" PRId64 ": %s",
                                  run, cause->message);
}

static bool pass_over(const struct replay *replay, struct replay_slot *slot,
                      const struct record *record, const struct replay_skip *skip,
                      const struct result_view *result, struct error *err)
{
    AUTO_BUF struct buf line = {0};
    halt_session(slot, skip, record_int(record, RECORD_RUN));
    report_skip(record, skip, result, &line);
    return finish(replay, slot, REPLAY_SKIPPED, &line, err);
}

/* Returns whether the slot is now busy with what must come before the step. */
static bool prepare(struct replay *replay, struct replay_slot *slot, const struct record *step,
                    bool is_sent)
{
    int64_t due_ms = is_sent ? processes_due_ms(&slot->processes, step) : 0;
    if (due_ms > clock_ms()) {
        wait_until(slot, due_ms);
        return true;
    }
    if (!losses_note_original(&slot->losses, step) || slot->session.is_paused)
        return false;
    slot->halt = send_pause(replay, slot);
    return true;
}

static struct replay_skip find_skip(const struct replay *replay, const struct replay_slot *slot,
                                    const struct record *record)
{
    if (slot->halt.reason)
        return slot->halt;
    struct replay_skip skip = skip_of_record(record, replay->options->side_effects);
    if (current_step(slot).is_void)
        skip.changed_nothing = true;
    return skip.reason ? skip : skip_of_changes(record, &replay->options->changes);
}

bool repeat_begin(struct replay *replay, struct replay_slot *slot, const struct record *record,
                  struct error *err)
{
    struct replay_skip skip = find_skip(replay, slot, record);
    if (slot->session.is_open && !slot->halt.reason && prepare(replay, slot, record, !skip.reason))
        return true;
    struct repeat_request request = {.source = record, .original = record_int(record, RECORD_RUN)};
    enum op op = record_op(record);
    /* Opening a session again needs the very same job, so the first opening is repeated. */
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record opening;
    if (!skip.reason && op == OP_OPEN && request.original != slot->part.session_run) {
        if (!record_read(replay->db, slot->part.session_run, &rows, &opening, err))
            return false;
        request.source = &opening;
        if (!opening.fields[RECORD_JOB].data)
            skip = skip_because("erased", "the opening of its session was erased");
    }
    if (!skip.reason && op == OP_PROCESS_READ)
        request.wait_ms =
            processes_begin_read(&slot->processes, record, current_step(slot).overlaps, clock_ms());
    if (!skip.reason)
        skip = send_repeat(replay, slot, &request);
    if (skip.reason)
        return pass_over(replay, slot, record, &skip, NULL, err);
    if (op == OP_OPEN)
        slot->session.is_open = true;
    return true;
}

/* Why a difference in this step would prove nothing. */
static struct replay_skip find_excuse(struct replay_slot *slot, const struct record *record)
{
    struct listed_step step = current_step(slot);
    if (slot->losses.doubt.reason || !step.overlaps)
        return slot->losses.doubt;
    enum op op = record_op(record);
    if (op == OP_TURN || op_changes_files(op) || op_changes_interpreters(op))
        slot->losses.doubt = skip_because("timing",
                                          "its result differs, but so may its state: run %" PRId64
                                          " depended on a step that ran at the same time",
                                          step.run);
    return skip_because("timing", "its result differs, but it ran at the same time as another "
                                  "step, and a replay runs one at a time");
}

static void write_note(const struct replay_slot *slot, const struct record *record, char *note,
                       size_t size)
{
    if (slot->differing_ancestor_run)
        text_format(note, size,
                    "its state was made by running its ancestors' steps, of which run %" PRId64
                    " differed too",
                    slot->differing_ancestor_run);
    else if (processes_may_run(&slot->processes) && !op_is_process_step(record_op(record)))
        text_format(note, size, "a process may have been running, and its timing may count");
}

static bool compare(const struct replay *replay, struct replay_slot *slot,
                    const struct record *record, const struct result_view *result,
                    struct error *err)
{
    char note[160] = "";
    write_note(slot, record, note, sizeof note);
    struct replayed_run run = {.original = record,
                               .result = result,
                               .process = processes_find_ended(&slot->processes, record),
                               .note = *note ? note : NULL};
    AUTO_BUF struct buf line = {0};
    enum replay_outcome outcome = replay_changes_any(&replay->options->changes)
                                      ? report_verdicts(record, result, &line)
                                      : report_comparison(&run, &line);
    processes_end_step(&slot->processes, record);
    if (outcome == REPLAY_SAME)
        return finish(replay, slot, outcome, &line, err);
    if (slot_runs_ancestor(slot) && !slot->differing_ancestor_run)
        slot->differing_ancestor_run = slot->original;
    struct replay_skip excuse = find_excuse(slot, record);
    excuse.changed_nothing = true;
    if (excuse.reason)
        return pass_over(replay, slot, record, &excuse, result, err);
    return finish(replay, slot, outcome, &line, err);
}

static void follow_session(struct replay_slot *slot, enum op op)
{
    if (op == OP_CLOSE)
        slot->session.is_open = false;
    else if (op == OP_PAUSE)
        processes_forget(&slot->processes);
    if (op != OP_SNAPSHOT && op != OP_OPEN)
        slot->session.is_paused = op == OP_PAUSE;
}

bool repeat_end(struct replay *replay, struct replay_slot *slot, const struct record *record,
                const struct result_view *result, struct error *err)
{
    struct replay_skip skip = skip_of_result(result);
    if (skip.reason && slot->original == slot->part.session_run)
        slot->session.is_open = false;
    struct replay_skip erasure = skip_of_original(record);
    if (erasure.reason)
        skip = erasure;
    if (!record->fields[RECORD_RUN].data) {
        halt_session(slot, &skip, slot->original);
        slot->next_step++;
        return true;
    }
    if (skip.reason)
        return pass_over(replay, slot, record, &skip, result, err);
    follow_session(slot, record_op(record));
    losses_note_replay(&slot->losses, record, result);
    if (processes_take_result(&slot->processes, record, result, clock_ms()))
        return compare(replay, slot, record, result, err);
    wait_until(slot, clock_ms() + BETWEEN_READS_MS);
    return true;
}
