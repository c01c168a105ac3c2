#include "daemon/slot.h"

#include "daemon/outbox.h"

static void serve(struct worker *worker, struct task *task)
{
    struct error err = {0};
    if (!task->ticket.decoded)
        stats_end_stage(&worker->pipeline.stats, STAGE_WAIT, &task->stage_began_us);
    enum verdict verdict = pipeline_advance(&worker->pipeline, &task->ticket, &err);
    if (verdict == VERDICT_ANSWERED || verdict == VERDICT_GIVEN_UP) {
        inbox_begin_reply(worker->inbox, task);
        outbox_post(worker->outbox, task, verdict == VERDICT_GIVEN_UP);
        return;
    }
    if (verdict == VERDICT_NO_ENGINE || verdict == VERDICT_NO_DATABASE)
        inbox_set_outage(worker->inbox, verdict == VERDICT_NO_ENGINE ? OUTAGE_ENGINE : OUTAGE_AUDIT,
                         &err);
    inbox_put_back(worker->inbox, task, verdict == VERDICT_WAIT);
}

void *slot_thread(void *argument)
{
    struct worker *worker = argument;
    for (struct task *task; (task = inbox_take_job(worker->inbox));)
        serve(worker, task);
    return NULL;
}
