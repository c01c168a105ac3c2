/* The time limits of pending jobs, and what they are due to send. */
#include "common/clock.h"
#include "gateway/pending_jobs_state.h"

enum { MAX_ROW_WAIT_MS = 2000 };

static bool has_lost_broker(const struct pending_job *job, int64_t now_ms)
{
    /* A request that is padded can no longer be told to try again, so it waits for the broker. */
    if (job->request && job->request->padded)
        return false;
    int64_t most_ms = (int64_t)job->owner->config->gateway.broker_timeout_s * 1000;
    return job->sent && !job->accepted && now_ms - job->unconfirmed_ms >= most_ms;
}

static bool has_waited_too_long(const struct pending_job *job, int64_t now_ms)
{
    int64_t most_ms = (int64_t)job->owner->config->gateway.wait_timeout_s * 1000;
    return job->request && now_ms - job->added_ms >= most_ms;
}

/* A gateway that is stopping begins no padding, which would use up the last chance of a 504. */
static bool must_leave_unpadded(const struct pending_job *job, int64_t now_ms)
{
    return job->owner->state->draining && job->request && !job->request->padded &&
           request_is_due_for_padding(job->request, now_ms);
}

static bool is_due_to_send(const struct pending_job *job, int64_t now_ms)
{
    if (job->resend_at_ms)
        return job->request && now_ms >= job->resend_at_ms;
    /* A job that is waited for can do without its row, should the database hang. */
    return !job->sent && !job->options.needs_row && now_ms - job->added_ms >= MAX_ROW_WAIT_MS;
}

static void tick(struct pending_job *job)
{
    int64_t now_ms = clock_ms();
    if (has_lost_broker(job, now_ms)) {
        pending_job_fail_for_lost_broker(job);
        return;
    }
    struct error err = {0};
    if (!input_feeder_check_receipts(&job->feeder, now_ms, &err)) {
        pending_job_fail_and_cancel(job, 503, "input_lost", err.message);
        return;
    }
    if (has_waited_too_long(job, now_ms)) {
        pending_job_end_wait(job, 504, "wait_timeout",
                             "no result came within gateway.wait_timeout_s");
        return;
    }
    if (must_leave_unpadded(job, now_ms)) {
        pending_job_answer_stopping(job);
        return;
    }
    if (is_due_to_send(job, now_ms))
        pending_job_send(job);
    if (job->accepted && queued_row_is_due(&job->queued_row, now_ms))
        pending_job_write_row(job);
    if (job->request)
        request_keep_alive(job->request, now_ms);
    pending_job_close_if_settled(job);
}

void pending_jobs_tick(struct pending_jobs *jobs)
{
    pending_jobs_for_each(jobs, tick);
}
