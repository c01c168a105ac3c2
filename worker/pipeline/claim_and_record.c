#include "pipeline/claim_and_record.h"

#include "broker/topology.h"
#include "common/clock.h"
#include "common/log.h"
#include "db/audit_write.h"

/* For a job that kills workers before it can be claimed, and so leaves no trace. */
enum { MOST_REDELIVERIES = BROKER_DELIVERY_LIMIT / 2 };

static struct claim_request request_for(const struct attempt *attempt, const struct audit_row *row)
{
    return (struct claim_request){
        .worker = attempt->worker,
        .delivery = attempt->delivery->serial,
        .job = attempt->job,
        .message = attempt->delivery->message,
        .session_run = row->session_run,
        .replay_of = attempt->delivery->original.run,
        .is_rejudged = attempt->delivery->original.is_rejudged,
    };
}

static void replace_with_audit_failure(const struct attempt *attempt, struct outcome *outcome)
{
    result_free(&outcome->result);
    outcome->result = result_create(attempt->job, attempt->worker, attempt->delivery->reply.max);
    result_fail(&outcome->result, STATUS_SYSTEM_ERROR, "audit_failed",
                "the job could not be audited: %s. Tell the operator", outcome->err->message);
}

static bool handle_audit_failure(const struct attempt *attempt, struct outcome *outcome)
{
    if (outcome->err->code == ERR_UNAVAILABLE)
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    replace_with_audit_failure(attempt, outcome);
    return false;
}

/* Jobs that only shared a worker with the one that kills it come back as often, but die with it
 * less. */
static bool check_redeliveries(const struct attempt *attempt, struct outcome *outcome)
{
    uint32_t redeliveries = attempt->delivery->redeliveries;
    uint32_t most = attempt->config->worker.max_attempts;
    int64_t deaths = 0;
    if (redeliveries >= most) {
        bool by_id = delivery_has_senders_id(attempt->delivery);
        if (!audit_count_deaths(attempt->db, attempt->job, by_id, &deaths, outcome->err))
            return handle_audit_failure(attempt, outcome);
    }
    if (deaths < most && redeliveries < MOST_REDELIVERIES)
        return true;
    outcome->next = NEXT_DEAD_LETTER;
    return outcome_fail(
        outcome, STATUS_SYSTEM_ERROR, "too_many_deliveries",
        "the job was delivered %u times and no worker lived to answer it, so it was moved "
        "to %s; see the workers' logs before you send it again",
        redeliveries + 1, topology_name(attempt->config, QUEUE_DEAD).text);
}

/* An earlier attempt at a live job may have used its input up. */
static bool check_live_restart(const struct attempt *attempt, struct outcome *outcome)
{
    const struct job *job = attempt->job;
    if (!job->live || !attempt->delivery->redeliveries)
        return true;
    int64_t deaths = 0;
    int64_t failures = 0;
    bool by_id = delivery_has_senders_id(attempt->delivery);
    if (!audit_count_deaths(attempt->db, job, by_id, &deaths, outcome->err) ||
        !audit_count_refusals(attempt->db, job, &failures, outcome->err))
        return handle_audit_failure(attempt, outcome);
    if (!deaths && !failures)
        return true;
    result_fail_input_lost(&outcome->result,
                           deaths ? "its worker died" : "an earlier attempt at it was cut short");
    return false;
}

static bool follow_claim(const struct attempt *attempt, enum claim_outcome claim,
                         const struct buf *stored, struct outcome *outcome)
{
    const char *id = attempt->job->id;
    switch (claim) {
    case CLAIM_GRANTED:
        return check_live_restart(attempt, outcome) && check_redeliveries(attempt, outcome);
    case CLAIM_CANCELLED:
        result_cancel(&outcome->result);
        return false;
    case CLAIM_STORED:
        if (stored->len == 0)
            return outcome_fail(
                outcome, STATUS_INVALID, "result_erased",
                "the job \"%s\" has run, and its result was erased; give it a new id", id);
        outcome->state = OUTCOME_STORED;
        return false;
    case CLAIM_BUSY:
        if (!delivery_is_overdue(attempt->delivery))
            return outcome_postpone(outcome, NEXT_WAIT);
        return outcome_fail(
            outcome, STATUS_SYSTEM_ERROR, "delivery_timeout",
            "the job \"%s\" is still running elsewhere; send it again for its result", id);
    default:
        return outcome_fail(outcome, STATUS_INVALID, "id_conflict",
                            "the id \"%s\" belongs to a different job; give this one a new id", id);
    }
}

bool claim_job(const struct attempt *attempt, int64_t session_run, struct audit_row *row,
               struct buf *reply, struct outcome *outcome)
{
    row->session_run = session_run;
    if (row->state == ROW_KEPT) {
        row->state = ROW_CLAIMED;
        return true;
    }
    if (!attempt->db)
        return true;
    struct claim_request request = request_for(attempt, row);
    struct claim claim = {0};
    if (!audit_claim(attempt->db, &request, &claim, reply, outcome->err))
        return handle_audit_failure(attempt, outcome);
    row->run = claim.run;
    row->state = claim.run ? ROW_CLAIMED : ROW_UNCLAIMED;
    stage_timer_end(attempt->timer, STAGE_CLAIM);
    return follow_claim(attempt, claim.outcome, reply, outcome);
}

bool claim_begin_change(const struct attempt *attempt, struct outcome *outcome)
{
    const struct audit_row *row = &attempt->delivery->row;
    if (!row->is_suspended ||
        audit_resume_step(attempt->db, row->run, row->session_run, outcome->err))
        return true;
    return outcome_postpone(outcome,
                            outcome->err->code == ERR_CONFLICT ? NEXT_WAIT : NEXT_AWAIT_DATABASE);
}

bool inherit_context_from_audit(const struct attempt *attempt, struct job *step,
                                struct outcome *outcome)
{
    if (!attempt->db || step->op == OP_OPEN || outcome->state == OUTCOME_POSTPONED ||
        attempt->delivery->row.state == ROW_KEPT)
        return true;
    if (!audit_inherit_context(attempt->db, step, outcome->err))
        return handle_audit_failure(attempt, outcome);
    return true;
}

static bool write_result(const struct attempt *attempt, const struct audit_row *row,
                         bool with_content, struct buf *reply, struct outcome *outcome)
{
    const struct result *result = &outcome->result;
    buf_truncate(reply, 0);
    result_encode(result, attempt->job, reply);
    if (!attempt->db)
        return true;
    if (row->state == ROW_CLAIMED)
        return audit_finish(attempt->db, row->run, row->session_changes, attempt->job, result,
                            buf_span(reply), outcome->err);
    struct claim_request request = request_for(attempt, row);
    if (!with_content)
        request.message = (struct span){0};
    return audit_refusal(attempt->db, &request, result, buf_span(reply), outcome->err);
}

/* The work of a job that has run is worth waiting out an outage for. */
static bool write_with_retries(const struct attempt *attempt, const struct audit_row *row,
                               struct buf *reply, struct outcome *outcome)
{
    int64_t pause_ms = 0;
    while (!write_result(attempt, row, true, reply, outcome)) {
        if (outcome->err->code != ERR_UNAVAILABLE || !outcome->result.execution.ran ||
            *attempt->abandoning || delivery_is_overdue(attempt->delivery))
            return false;
        pause_ms = clock_backoff_ms(pause_ms);
        clock_sleep_ms(pause_ms);
    }
    return true;
}

/* For a result that the database refuses. If it refuses this one too, the sender must still get
 * it, and the claim must still end. */
static bool write_audit_failure(const struct attempt *attempt, const struct audit_row *row,
                                struct buf *reply, struct outcome *outcome)
{
    replace_with_audit_failure(attempt, outcome);
    if (write_result(attempt, row, false, reply, outcome))
        return true;
    if (outcome->err->code != ERR_INVALID)
        return false;
    return row->state != ROW_CLAIMED ||
           audit_interrupt(attempt->db, row->run, row->session_changes, outcome->err);
}

static bool record_result(const struct attempt *attempt, const struct audit_row *row,
                          struct buf *reply, struct outcome *outcome)
{
    const struct error *err = outcome->err;
    bool recorded = write_with_retries(attempt, row, reply, outcome);
    if (!recorded && err->code == ERR_INVALID)
        recorded = write_audit_failure(attempt, row, reply, outcome);
    if (!recorded) {
        buf_truncate(reply, 0);
        return outcome_postpone(outcome,
                                err->code == ERR_CONFLICT ? NEXT_RETRY : NEXT_AWAIT_DATABASE);
    }
    const struct result *result = &outcome->result;
    attempt->stats->jobs[result->status]++;
    stage_timer_end(attempt->timer, STAGE_RECORD);
    if (result->status == STATUS_SYSTEM_ERROR && attempt->db)
        log_error("%s", result->error_message);
    log_debug("%s, for the tenant %s", status_name(result->status), attempt->job->tenant);
    return true;
}

static void give_claim_up(const struct attempt *attempt, const struct audit_row *row,
                          struct outcome *outcome)
{
    struct error failure = {0};
    if (audit_interrupt(attempt->db, row->run, row->session_changes, &failure))
        return;
    *outcome->err = failure;
    outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
}

/* If the note fails, a crash loses the session, as it does while a step runs. */
static void keep_claim(const struct attempt *attempt, struct audit_row *row)
{
    enum op op = attempt->job->op;
    struct error err = {0};
    row->state = ROW_KEPT;
    bool changes = op == OP_TURN || op_changes_files(op) || op_changes_interpreters(op);
    if (row->is_suspended || !row->session_run || !changes)
        return;
    row->is_suspended = true;
    if (!audit_suspend_step(attempt->db, row->run, &err))
        log_debug("cannot note that the step waits: %s", err.message);
}

bool record_outcome(const struct attempt *attempt, struct audit_row *row, struct buf *reply,
                    struct outcome *outcome)
{
    if (*attempt->abandoning && outcome->result.status == STATUS_CANCELLED)
        outcome_postpone(outcome, NEXT_RETRY);
    /* The worker that a step is passed to would wait for a claim that was kept here. */
    if (row->state == ROW_KEPT &&
        (outcome->next == NEXT_FORWARD || outcome->next == NEXT_HAND_BACK))
        row->state = ROW_CLAIMED;

    bool recorded = false;
    if (outcome->state == OUTCOME_RESULT)
        recorded = record_result(attempt, row, reply, outcome);
    else if (outcome->state == OUTCOME_STORED)
        attempt->stats->duplicates++;
    else if (row->state == ROW_CLAIMED && outcome->state == OUTCOME_SUSPENDED)
        keep_claim(attempt, row);
    else if (row->state == ROW_CLAIMED)
        give_claim_up(attempt, row, outcome);

    if (row->state != ROW_KEPT)
        *row = (struct audit_row){.state = ROW_UNCLAIMED};
    return recorded;
}
