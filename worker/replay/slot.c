#include "replay/slot.h"

#include <inttypes.h>

struct replay_name replay_name(const struct replay *replay, uint64_t number)
{
    struct replay_name name;
    text_format(name.text, sizeof name.text, "replay-%s-%" PRIu64, replay->name, number);
    return name;
}

static const char *image_for(const struct replay_options *options, struct span language)
{
    const char *image = NULL;
    for (size_t i = 0; i < options->image_count; i++) {
        const struct image_choice *choice = &options->images[i];
        if (!choice->language)
            image = choice->image;
        else if (span_is(language, choice->language))
            return choice->image;
    }
    return image;
}

static bool report(const struct replay *replay, const struct record *record,
                   const struct skip *skip, struct span result, struct error *err)
{
    AUTO_BUF struct buf line = {0};
    enum replay_verdict verdict = replay_judge(record, skip, result, &line);
    return replay->options->report(replay->options->context, verdict, buf_span(&line), err);
}

/* Sends `source`, to be compared with `original`; with no source, it closes the session. */
static struct skip send_job(struct replay *replay, struct lane *lane, const struct record *source,
                            int64_t original)
{
    uint64_t tag = ++replay->last_tag;
    struct replay_name id = replay_name(replay, tag);
    struct replay_name session = replay_name(replay, (uint64_t)lane->session_run);
    int64_t repeated = source ? record_int(source, RECORD_RUN) : lane->session_run;
    struct replay_target target = {id.text, repeated, .session = lane->steps ? session.text : NULL};
    AUTO_BUF struct buf job = {.max = MIB};
    if (source) {
        job.max += source->fields[RECORD_JOB].len + source->fields[RECORD_RESULT].len;
        target.image = image_for(replay->options, source->fields[RECORD_LANGUAGE]);
        replay_job_build(source, &target, &job);
    } else {
        replay_job_close(lane->tenant, &target, &job);
    }
    struct error err = {0};
    if (!client_submit(replay->client, buf_span(&job), tag, &err))
        return skip_because("replay_failed", "%s", err.message);
    lane->tag = tag;
    lane->job_bytes = job.len;
    lane->original = original;
    return (struct skip){0};
}

/* Without this step the session's state is unknown, and a difference would mean nothing. */
static void halt_session(struct lane *lane, const struct skip *cause, int64_t run)
{
    if (lane->steps && !lane->halt.reason && cause->reason && !cause->changed_nothing)
        lane->halt = skip_because(cause->reason, "its session cannot go past run %" PRId64 ": %s",
                                  run, cause->message);
}

static bool send_or_skip(struct replay *replay, struct lane *lane, const struct record *record,
                         struct error *err)
{
    int64_t run = record_int(record, RECORD_RUN);
    struct skip skip = lane->halt;
    if (!skip.reason)
        skip = skip_of_record(record, replay->options->side_effects);
    /* Opening a session again needs the very same job, so the first opening is repeated. */
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record source = *record;
    bool opens = span_is(record->fields[RECORD_OP], "session.open");
    if (!skip.reason && opens && run != lane->session_run) {
        if (!record_read(replay->db, lane->session_run, &rows, &source, err))
            return false;
        if (!source.fields[RECORD_JOB].data)
            skip = skip_because("erased", "the opening of its session was erased");
    }
    if (!skip.reason)
        skip = send_job(replay, lane, &source, run);
    lane->is_open |= opens && !skip.reason;
    halt_session(lane, &skip, run);
    return !skip.reason || report(replay, record, &skip, (struct span){0}, err);
}

static void end_session(struct replay *replay, struct lane *lane)
{
    if (lane->is_open)
        send_job(replay, lane, NULL, 0);
    else
        lane_free(lane);
    lane->is_open = false;
}

static bool continue_session(struct replay *replay, struct lane *lane, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = NULL;
    while (!lane->tag && lane->next_step < db_row_count(lane->steps)) {
        int64_t run = db_cell_int(lane->steps, lane->next_step++, 0);
        struct record record;
        if (!record_read(replay->db, run, &rows, &record, err))
            return false;
        if (!record.fields[RECORD_RUN].data)
            lane->halt = skip_because("session_incomplete", "part of its session was deleted");
        else if (!send_or_skip(replay, lane, &record, err))
            return false;
    }
    if (!lane->tag)
        end_session(replay, lane);
    return true;
}

bool lane_start(struct replay *replay, struct lane *lane, const struct record *record,
                struct error *err)
{
    text_format(lane->tenant, sizeof lane->tenant, "%s", record->fields[RECORD_TENANT].data);
    lane->session_run = record_int(record, RECORD_SESSION_RUN);
    if (!lane->session_run)
        return send_or_skip(replay, lane, record, err);
    lane->steps = record_list_session(replay->db, lane->session_run, err);
    if (!lane->steps)
        return false;
    if (!db_row_count(lane->steps) || db_cell_int(lane->steps, 0, 0) != lane->session_run)
        lane->halt = skip_because("session_incomplete", "the opening of its session was deleted");
    return continue_session(replay, lane, err);
}

/* The original is read again, so that it need not be held, and so that an erasure since counts. */
static bool judge(struct replay *replay, struct lane *lane, struct span result, struct error *err)
{
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record record;
    if (!record_read(replay->db, lane->original, &rows, &record, err))
        return false;
    struct skip skip = record.fields[RECORD_RESULT].data
                           ? skip_of_result(result)
                           : skip_because("erased", "its content was erased");
    halt_session(lane, &skip, lane->original);
    bool closed = span_is(record.fields[RECORD_OP], "session.close") && !skip.reason;
    bool never_opened = lane->original == lane->session_run && skip_of_result(result).reason;
    if (closed || never_opened)
        lane->is_open = false;
    return !record.fields[RECORD_RUN].data || report(replay, &record, &skip, result, err);
}

bool lane_take_result(struct replay *replay, struct lane *lane, struct span result,
                      struct error *err)
{
    lane->tag = 0;
    lane->job_bytes = 0;
    if (lane->original && !judge(replay, lane, result, err))
        return false;
    if (lane->steps && lane->original)
        return continue_session(replay, lane, err);
    lane_free(lane);
    return true;
}

void lane_abandon(struct replay *replay, struct lane *lane)
{
    if (lane->tag && !lane->original)
        return;
    if (lane->tag)
        client_forget(replay->client, lane->tag);
    lane->tag = 0;
    end_session(replay, lane);
}

void lane_free(struct lane *lane)
{
    db_rows_release(&lane->steps);
    *lane = (struct lane){0};
}
