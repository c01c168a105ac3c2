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
    const struct feed_of_task *feed = context;
    return outbox_post_output(feed->outbox, feed->task, message);
}

static void serve(struct worker *worker, struct task *task)
{
    struct error err = {0};
    if (!task->ticket.decoded)
        stats_end_stage(&worker->pipeline.stats, STAGE_WAIT, &task->stage_began_us);
    struct feed_of_task feed = {worker->outbox, task};
    task->ticket.sink = (struct output_sink){send_output, &feed};
    task->ticket.bulk = task->lane == LANE_BULK;
    enum verdict verdict = pipeline_advance(&worker->pipeline, &task->ticket, &err);
    task->ticket.sink = (struct output_sink){0};
    if (verdict == VERDICT_FORWARD) {
        relay_forward(worker, task);
        return;
    }
    if (verdict == VERDICT_ANSWERED || verdict == VERDICT_GIVEN_UP) {
        if (task->ticket.alert.len)
            alerts_raise(worker, task->ticket.alert_key, buf_span(&task->ticket.alert));
        inbox_begin_reply(worker->inbox, task);
        outbox_post(worker->outbox, task, verdict == VERDICT_GIVEN_UP);
        return;
    }
    if (verdict == VERDICT_NO_ENGINE || verdict == VERDICT_NO_DATABASE)
        inbox_set_outage(worker->inbox, verdict == VERDICT_NO_ENGINE ? OUTAGE_ENGINE : OUTAGE_AUDIT,
                         &err);
    if (task->relayed.sent)
        relay_await(worker, task, verdict == VERDICT_WAIT);
    else
        inbox_put_back(worker->inbox, task, verdict == VERDICT_WAIT);
}

void *slot_thread(void *argument)
{
    struct worker *worker = argument;
    for (struct task *task; (task = inbox_take_job(worker->inbox));)
        serve(worker, task);
    return NULL;
}
