#include "replay/send.h"

#include <inttypes.h>

#include "replay/job.h"

struct replay_name replay_name(const struct replay *replay, uint64_t number)
{
    struct replay_name name;
    text_format(name.text, sizeof name.text, "replay-%s-%" PRIu64, replay->name, number);
    return name;
}

const char *replay_image_for(const struct replay_options *options, const struct record *record)
{
    const char *image = NULL;
    for (size_t i = 0; i < options->image_count; i++) {
        const struct image_choice *choice = &options->images[i];
        if (!choice->language)
            image = choice->image;
        else if (span_is(record->fields[RECORD_LANGUAGE], choice->language))
            return choice->image;
    }
    return image;
}

/* The job has the id of the latest tag. */
static struct replay_skip submit(struct replay *replay, struct replay_slot *slot,
                                 enum slot_task task, const struct buf *job)
{
    struct error err = {0};
    if (!client_submit(replay->client, buf_span(job), replay->last_tag, &err))
        return skip_because("replay_failed", "%s", err.message);
    slot->task = task;
    slot->tag = replay->last_tag;
    slot->job_bytes = job->len;
    return (struct replay_skip){0};
}

struct replay_skip send_repeat(struct replay *replay, struct replay_slot *slot,
                               const struct repeat_request *request)
{
    const struct record *source = request->source;
    struct replay_name id = replay_name(replay, ++replay->last_tag);
    struct replay_target target = {
        .id = id.text,
        .original = record_int(source, RECORD_RUN),
        .image = replay_image_for(replay->options, source),
        .session = slot->lineage ? slot->session.name.text : NULL,
        .from = *slot->from ? slot->from : NULL,
        .wait_ms = request->wait_ms,
        .changes = replay->options->changes,
    };
    AUTO_BUF struct buf job = {0};
    replay_job_build(source, &target, &job);
    slot->original = request->original;
    return submit(replay, slot, TASK_REPEAT, &job);
}

static struct replay_skip send_own_step(struct replay *replay, struct replay_slot *slot,
                                        const struct replay_session *session, enum op op)
{
    struct replay_name id = replay_name(replay, ++replay->last_tag);
    struct replay_target target = {
        .id = id.text, .original = session->original, .session = session->name.text};
    AUTO_BUF struct buf job = {.max = MIB};
    replay_job_own_step(op, slot->tenant, &target, &job);
    return submit(replay, slot, op == OP_PAUSE ? TASK_PAUSE : TASK_CLOSE, &job);
}

struct replay_skip send_pause(struct replay *replay, struct replay_slot *slot)
{
    return send_own_step(replay, slot, &slot->session, OP_PAUSE);
}

void send_close(struct replay *replay, struct replay_slot *slot, struct replay_session *session)
{
    send_own_step(replay, slot, session, OP_CLOSE);
    session->is_open = false;
}
