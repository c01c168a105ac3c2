#include "daemon/slot.h"

#include "daemon/alerts.h"
#include "daemon/outbox.h"
#include "daemon/session_forward.h"

struct feed_of_task {
    struct outbox *outbox;
    struct task *task;
};

static bool send_output(void *context, struct span message)
{
    const struct feed_of_task *target = context;
    return outbox_post_output(target->outbox, target->task, message);
}

static void serve(struct worker *worker, struct task *task)
{
    struct error err = {0};
    if (!task->delivery.decoded)
        stats_end_stage(&worker->pipeline.stats, STAGE_WAIT, &task->stage_began_us);
    struct feed_of_task target = {worker->outbox, task};
    task->delivery.sink = (struct output_sink){send_output, &target};
    task->delivery.bulk = task->lane == LANE_BULK;
    enum next_action next = pipeline_advance(&worker->pipeline, &task->delivery, &err);
    task->delivery.sink = (struct output_sink){0};
    if (next == NEXT_FORWARD) {
        session_forward_forward(worker, task);
        return;
    }
    if (next == NEXT_REPLY || next == NEXT_DEAD_LETTER) {
        if (task->delivery.alert.len)
            alerts_raise(worker, task->delivery.alert_key, buf_span(&task->delivery.alert));
        inbox_begin_reply(worker->inbox, task);
        outbox_post(worker->outbox, task, next == NEXT_DEAD_LETTER);
        return;
    }
    if (next == NEXT_AWAIT_ENGINE || next == NEXT_AWAIT_DATABASE)
        inbox_set_outage(worker->inbox, next == NEXT_AWAIT_ENGINE ? OUTAGE_ENGINE : OUTAGE_AUDIT,
                         &err);
    if (task->relayed.sent)
        session_forward_await(worker, task, next == NEXT_WAIT);
    else
        inbox_put_back(worker->inbox, task, next == NEXT_WAIT);
}

void *slot_thread(void *argument)
{
    struct worker *worker = argument;
    for (struct task *task; (task = inbox_take_job(worker->inbox));)
        serve(worker, task);
    return NULL;
}
