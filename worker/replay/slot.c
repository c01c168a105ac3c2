#include "replay/slot.h"

#include <inttypes.h>
#include <string.h>

#include "replay/send.h"
#include "replay/step.h"

static struct replay_skip skip_for_pruned(int64_t run)
{
    return skip_because("session_incomplete", "run %" PRId64 " of its session was deleted", run);
}

static bool begin_part(struct replay *replay, struct replay_slot *slot, struct error *err)
{
    slot->part = session_part_in_row(slot->lineage, slot->next_part++);
    slot->previous = slot->session;
    slot->session = (struct replay_session){.name = replay_name(replay, ++replay->last_tag),
                                            .original = slot->part.session_run};
    slot->losses = (struct replay_losses){.doubt = slot->losses.doubt};
    processes_forget(&slot->processes);
    slot->next_step = 0;
    db_rows_release(&slot->steps);
    slot->steps = audit_list_steps(replay->db, &slot->part, err);
    if (!slot->steps)
        return false;
    bool has_opening = db_row_count(slot->steps) &&
                       listed_step_in_row(slot->steps, 0).run == slot->part.session_run;
    if (!slot->halt.reason && !has_opening)
        slot->halt = skip_because("session_incomplete", "the opening of its session was deleted");
    if (!slot->halt.reason && slot_runs_ancestor(slot) && slot->part.first_pruned_run)
        slot->halt = skip_for_pruned(slot->part.first_pruned_run);
    return true;
}

static bool begin_lineage(struct replay *replay, struct replay_slot *slot, bool uses_checkpoints,
                          struct error *err)
{
    struct db_rows *lineage =
        audit_list_lineage(replay->db, slot->chosen_run, uses_checkpoints, err);
    if (!lineage)
        return false;
    db_rows_release(&slot->lineage);
    slot->lineage = lineage;
    slot->uses_checkpoints = uses_checkpoints;
    slot->next_part = 0;
    return begin_part(replay, slot, err);
}

static bool leave_ancestor(struct replay *replay, struct replay_slot *slot, struct error *err)
{
    if (slot->halt.reason) {
        slot->halt =
            skip_because(slot->halt.reason,
                         "it is a fork that cannot start from its checkpoint, nor from the "
                         "steps of the session that run %" PRId64 " opened, since %s",
                         slot->part.session_run, slot->halt.message);
        slot->next_part = db_row_count(slot->lineage) - 1;
    } else if (!slot->session.is_paused) {
        slot->halt = send_pause(replay, slot);
        return true;
    } else {
        int64_t run = 0;
        if (!audit_find_opening(replay->db, slot->tenant, slot->session.name.text, &run, err))
            return false;
        automatic_checkpoint_name(run, slot->from);
    }
    return begin_part(replay, slot, err);
}

static bool begin_step(struct replay *replay, struct replay_slot *slot, struct error *err)
{
    int64_t run = listed_step_in_row(slot->steps, slot->next_step).run;
    int64_t gap = slot->part.first_pruned_run;
    if (!slot->halt.reason && gap && run > gap)
        slot->halt = skip_for_pruned(gap);
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record record;
    if (!record_read(replay->db, run, &rows, &record, err))
        return false;
    if (record.fields[RECORD_RUN].data)
        return repeat_begin(replay, slot, &record, err);
    slot->halt = skip_for_pruned(run);
    slot->next_step++;
    return true;
}

static void close_sessions(struct replay *replay, struct replay_slot *slot)
{
    if (slot->previous.is_open)
        send_close(replay, slot, &slot->previous);
    if (slot->task == TASK_NONE && slot->session.is_open)
        send_close(replay, slot, &slot->session);
    if (slot->task == TASK_NONE)
        replay_slot_free(slot);
}

/* Goes on until the slot is busy again, or free. */
static bool advance(struct replay *replay, struct replay_slot *slot, struct error *err)
{
    bool ok = true;
    while (ok && slot->task == TASK_NONE && slot->lineage && !slot->is_abandoned) {
        bool has_steps = slot->next_step < db_row_count(slot->steps);
        if (slot->previous.is_open && (slot->next_step || slot->halt.reason))
            send_close(replay, slot, &slot->previous);
        else if (slot_runs_ancestor(slot) && (slot->halt.reason || !has_steps))
            ok = leave_ancestor(replay, slot, err);
        else if (has_steps)
            ok = begin_step(replay, slot, err);
        else
            break;
    }
    if (ok && slot->task == TASK_NONE)
        close_sessions(replay, slot);
    return ok;
}

bool replay_slot_start(struct replay *replay, struct replay_slot *slot, const struct record *record,
                       struct error *err)
{
    text_format(slot->tenant, sizeof slot->tenant, "%s", record->fields[RECORD_TENANT].data);
    slot->chosen_run = record_int(record, RECORD_SESSION_RUN);
    if (!slot->chosen_run)
        return repeat_begin(replay, slot, record, err) && advance(replay, slot, err);
    /* A checkpoint keeps its image, so only its ancestors' steps can bring a fork to another. */
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record opening = {0};
    if (replay->options->image_count &&
        !record_read(replay->db, slot->chosen_run, &rows, &opening, err))
        return false;
    return begin_lineage(replay, slot, !replay_image_for(replay->options, &opening), err) &&
           advance(replay, slot, err);
}

/* It may have just been replaced, or be damaged, or have an image that this worker lacks. */
static bool has_checkpoint_failed(const struct replay_slot *slot, const struct record *record,
                                  const struct result_view *result)
{
    if (!slot->uses_checkpoints || *slot->from || !record_opens_fork(record) ||
        result->status == STATUS_CANCELLED)
        return false;
    AUTO_ARENA struct arena arena = {0};
    struct result_view before = result_view_decode(record_object(record, RECORD_RESULT), &arena);
    return result->status != STATUS_OK ||
           strcmp(before.image_fingerprint ?: "", result->image_fingerprint ?: "") != 0;
}

/* The original is read again, so that it need not be held, and so that an erasure since counts. */
static bool take_repeat(struct replay *replay, struct replay_slot *slot,
                        const struct result_view *result, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record record;
    if (!record_read(replay->db, slot->original, &rows, &record, err))
        return false;
    if (!has_checkpoint_failed(slot, &record, result))
        return repeat_end(replay, slot, &record, result, err);
    slot->session.is_open = result->status == STATUS_OK;
    return begin_lineage(replay, slot, false, err);
}

static void take_pause(struct replay_slot *slot, const struct result_view *result)
{
    slot->session.is_paused = result->status == STATUS_OK;
    if (slot->session.is_paused)
        processes_forget(&slot->processes);
    else if (slot->next_step < db_row_count(slot->steps))
        losses_note_not_paused(&slot->losses, result);
    else
        slot->halt = skip_because("replay_failed", "their replay could not be stored: %s",
                                  result->error_message ?: result->status_text);
}

static enum slot_task end_task(struct replay_slot *slot)
{
    enum slot_task task = slot->task;
    slot->task = TASK_NONE;
    slot->tag = 0;
    slot->job_bytes = 0;
    return task;
}

bool replay_slot_take_result(struct replay *replay, struct replay_slot *slot,
                             const struct result_view *result, struct error *err)
{
    enum slot_task task = end_task(slot);
    if (task == TASK_REPEAT && !take_repeat(replay, slot, result, err))
        return false;
    if (task == TASK_PAUSE)
        take_pause(slot, result);
    return advance(replay, slot, err);
}

bool replay_slot_resume(struct replay *replay, struct replay_slot *slot, struct error *err)
{
    end_task(slot);
    return advance(replay, slot, err);
}

void replay_slot_abandon(struct replay *replay, struct replay_slot *slot)
{
    slot->is_abandoned = true;
    if (slot->task == TASK_CLOSE)
        return;
    if (slot->tag)
        client_forget(replay->client, slot->tag);
    end_task(slot);
    close_sessions(replay, slot);
}

void replay_slot_free(struct replay_slot *slot)
{
    db_rows_release(&slot->lineage);
    db_rows_release(&slot->steps);
    processes_forget(&slot->processes);
    *slot = (struct replay_slot){0};
}
