#include "pipeline/process_steps.h"

#include "common/clock.h"
#include "pipeline/inspection.h"
#include "session/process_read.h"
#include "session/processes.h"

/* For a read that has no descriptor to wake it. */
enum { POLL_MS = 100 };

bool process_step_may_wait(const struct attempt *attempt, struct outcome *outcome)
{
    if (!attempt->delivery->sleep.has_no_room)
        return true;
    refusal_set(&outcome->deferred_refusal, STATUS_REJECTED, "too_many_steps",
                "the tenant has its share of the %u reads that may wait at a worker; read without "
                "wait_ms, or have the operator raise worker.max_waiting_reads",
                attempt->config->worker.max_waiting_reads);
    return false;
}

static bool start_process(const struct attempt *attempt, struct delivery *delivery,
                          struct session *session, struct outcome *outcome)
{
    struct job *step = &delivery->job;
    if (!step->names_policy || step->policy < session->policy)
        step->policy = session->policy;
    if (!inspect_command(attempt, &delivery->inspection, outcome))
        return true;
    struct result *result = &outcome->result;
    if (!session_process_start(session, step, config_max_message(attempt->config), result,
                               outcome->err))
        return false;
    if (result->error_code || !step->process.wait_ms)
        return true;
    return session_process_await_end(session, step, outcome->err) &&
           session_process_read(session, step, NULL, result, outcome->err);
}

/* Somebody waits for the process as for a turn, but no longer than a turn may last. */
static void favour_awaited(const struct attempt *attempt, struct session *session,
                           int64_t started_ms, int64_t awaited_until_ms)
{
    const struct config *config = attempt->config;
    struct limits ceilings =
        access_ceilings(config, access_find_tenant(config, attempt->job->tenant));
    session_favour_processes(
        session, MIN(awaited_until_ms + PROCESS_FAVOUR_MS, started_ms + ceilings.timeout_ms));
}

static void plan_sleep(struct delivery_sleep *sleep, const struct session *session,
                       const struct process_wait *wait)
{
    sleep->has_fd = wait->news_fd >= 0;
    sleep->fd = wait->news_fd;
    /* It comes back before the session would count as idle. */
    int64_t longest_ms = sleep->has_fd ? (int64_t)session->idle_timeout_s * 1000 / 2 : POLL_MS;
    sleep->until_ms = MIN(sleep->last_ms, wait->retry_ms ?: clock_ms() + longest_ms);
}

static bool read_process(const struct attempt *attempt, struct delivery *delivery,
                         struct session *session, struct outcome *outcome)
{
    struct delivery_sleep *sleep = &delivery->sleep;
    int64_t now_ms = clock_ms();
    if (!sleep->last_ms)
        sleep->last_ms = MIN(now_ms + delivery->job.process.wait_ms, delivery->deadline_ms);
    struct process_wait wait = {.news_fd = -1};
    if (!session_process_read(session, &delivery->job, now_ms < sleep->last_ms ? &wait : NULL,
                              &outcome->result, outcome->err))
        return false;
    if (wait.waits) {
        plan_sleep(sleep, session, &wait);
        outcome_suspend(outcome, NEXT_SLEEP);
    }
    if (delivery->job.process.reader && wait.process_started_ms)
        favour_awaited(attempt, session, wait.process_started_ms, MAX(sleep->until_ms, now_ms));
    return true;
}

/* False if the call to init has failed. */
static bool dispatch(const struct attempt *attempt, struct delivery *delivery,
                     struct session *session, struct outcome *outcome)
{
    struct job *step = &delivery->job;
    if (step->process.pid) {
        if (!step->process.name &&
            !session_process_find_name(session, step, &outcome->result, outcome->err))
            return false;
        if (!step->process.name)
            return true;
        outcome->result.process.name = step->process.name;
    }
    switch (step->op) {
    case OP_PROCESS_START:
        return start_process(attempt, delivery, session, outcome);
    case OP_PROCESS_READ:
        return read_process(attempt, delivery, session, outcome);
    case OP_PROCESS_WRITE:
        return session_process_write(session, step, &outcome->result, outcome->err);
    case OP_PROCESS_RESIZE:
        return session_process_resize(session, step, &outcome->result, outcome->err);
    case OP_PROCESS_KILL:
        return session_process_kill(session, step, &outcome->result, outcome->err);
    default:
        return session_process_list(session, &outcome->result, outcome->err);
    }
}

void process_step_run(const struct attempt *attempt, struct delivery *delivery,
                      struct session *session, struct outcome *outcome)
{
    if (dispatch(attempt, delivery, session, outcome))
        return;
    if (outcome->err->code == ERR_UNAVAILABLE)
        result_fail(&outcome->result, STATUS_REJECTED, "too_many_steps",
                    "%s; send this one again when one has ended", outcome->err->message);
    else
        outcome_sandbox_failed(outcome);
}
