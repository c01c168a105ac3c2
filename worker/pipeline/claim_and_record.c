/* The claim before a run and the record after it. */
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "pipeline/attempt.h"

/* For a job that kills workers before it can be claimed, and so leaves no trace. */
enum { MOST_REDELIVERIES = BROKER_DELIVERY_LIMIT / 2 };

static struct attempt attempt_of(const struct passage *passage)
{
    return (struct attempt){
        .worker = passage->result.worker,
        .delivery = passage->ticket->serial,
        .job = passage->job,
        .message = passage->ticket->message,
        .session_run = passage->session_run,
        .replay_of = passage->ticket->original.run,
    };
}

static void fail_for_audit(struct passage *passage)
{
    const char *worker = passage->result.worker;
    result_free(&passage->result);
    passage->result = result_create(passage->job, worker, passage->ticket->reply.max);
    result_fail(&passage->result, STATUS_SYSTEM_ERROR, "audit_failed",
                "the job could not be audited: %s. Tell the operator", passage->err->message);
}

static bool handle_audit_failure(struct passage *passage)
{
    if (passage->err->code == ERR_UNAVAILABLE)
        return passage_defer(passage, VERDICT_NO_DATABASE);
    fail_for_audit(passage);
    return false;
}

bool ticket_has_senders_id(const struct ticket *ticket)
{
    struct span object = {0};
    struct error ignored = {0};
    return (ticket->message_id && strcmp(ticket->message_id, ticket->job.id) == 0) ||
           (json_check(ticket->message, &object, &ignored) &&
            json_type_of(json_get(object, "id")) != JSON_NULL);
}

/* Jobs that only shared a worker with the culprit come back as often, but die with it less. */
static bool check_history(struct passage *passage)
{
    uint32_t redeliveries = passage->ticket->redeliveries;
    uint32_t most = passage->config->worker.max_attempts;
    int64_t deaths = 0;
    if (redeliveries >= most &&
        !audit_count_deaths(passage->pipeline->db, passage->job,
                            ticket_has_senders_id(passage->ticket), &deaths, passage->err))
        return handle_audit_failure(passage);
    if (deaths < most && redeliveries < MOST_REDELIVERIES)
        return true;
    result_fail(&passage->result, STATUS_SYSTEM_ERROR, "too_many_deliveries",
                "the job was delivered %u times and no worker lived to answer it, so it was moved "
                "to %s; see the workers' logs before you send it again",
                redeliveries + 1, topology_name(passage->config, QUEUE_DEAD).text);
    return passage_defer(passage, VERDICT_GIVEN_UP);
}

static bool follow_verdict(struct passage *passage, enum claim_verdict verdict)
{
    struct result *result = &passage->result;
    const char *id = passage->job->id;
    if (verdict == CLAIM_GRANTED)
        return check_history(passage);
    if (verdict == CLAIM_CANCELLED)
        result_cancel(result);
    else if (verdict == CLAIM_CONFLICT)
        result_fail(result, STATUS_INVALID, "id_conflict",
                    "the id \"%s\" belongs to a different job; give this one a new id", id);
    else if (verdict == CLAIM_STORED && passage->ticket->reply.len == 0)
        result_fail(result, STATUS_INVALID, "result_erased",
                    "the job \"%s\" has run, and its result was erased; give it a new id", id);
    else if (verdict == CLAIM_BUSY && clock_left_ms(passage->ticket->deadline_ms) == 0)
        result_fail(result, STATUS_SYSTEM_ERROR, "delivery_timeout",
                    "the job \"%s\" is still running elsewhere; send it again for its result", id);
    else if (verdict == CLAIM_BUSY)
        passage->verdict = VERDICT_WAIT;
    return false;
}

/* A step that has reached its session has taken them from there. */
static bool find_context_of_step(struct passage *passage)
{
    const struct job *job = passage->job;
    if (!job->session || job->op == OP_OPEN || passage->session_run)
        return true;
    return audit_inherit_context(passage->pipeline->db, &passage->ticket->job, passage->err);
}

bool step_claim(struct passage *passage)
{
    struct ticket *ticket = passage->ticket;
    passage->run = ticket->kept_run;
    ticket->kept_run = 0;
    if (passage->run || !passage->pipeline->db)
        return true;
    struct attempt attempt = attempt_of(passage);
    struct claim claim = {0};
    if (!find_context_of_step(passage) ||
        !audit_claim(passage->pipeline->db, &attempt, &claim, &ticket->reply, passage->err))
        return handle_audit_failure(passage);
    passage->run = claim.run;
    passage_end_stage(passage, STAGE_CLAIM);
    return follow_verdict(passage, claim.verdict);
}

static bool write_result(struct passage *passage, bool with_content)
{
    struct db_pool *db = passage->pipeline->db;
    struct buf *reply = &passage->ticket->reply;
    buf_truncate(reply, 0);
    result_encode(&passage->result, passage->job, reply);
    if (!db)
        return true;
    struct attempt attempt = attempt_of(passage);
    if (!with_content)
        attempt.message = (struct span){0};
    if (passage->run)
        return audit_finish(db, passage->run, &passage->result, buf_span(reply), passage->err);
    return find_context_of_step(passage) &&
           audit_refusal(db, &attempt, &passage->result, buf_span(reply), passage->err);
}

/* The work of a job that has run is worth waiting out an outage for. */
static bool write_result_patiently(struct passage *passage)
{
    int64_t pause_ms = 0;
    while (!write_result(passage, true)) {
        if (passage->err->code != ERR_UNAVAILABLE || !passage->result.execution.ran ||
            passage->pipeline->abandoning || clock_left_ms(passage->ticket->deadline_ms) == 0)
            return false;
        pause_ms = clock_backoff_ms(pause_ms);
        clock_sleep_ms(pause_ms);
    }
    return true;
}

static void record_result(struct passage *passage)
{
    struct error *err = passage->err;
    bool recorded = write_result_patiently(passage);
    if (!recorded && err->code == ERR_INVALID) {
        fail_for_audit(passage);
        /* If even this is refused, the sender must still hear; a claim must still end. */
        recorded = write_result(passage, false) ||
                   (err->code == ERR_INVALID &&
                    (!passage->run || audit_interrupt(passage->pipeline->db, passage->run, err)));
    }
    if (!recorded) {
        buf_truncate(&passage->ticket->reply, 0);
        passage->verdict = err->code == ERR_CONFLICT ? VERDICT_RETRY : VERDICT_NO_DATABASE;
        return;
    }
    const struct result *result = &passage->result;
    passage->recorded = true;
    passage->pipeline->stats.jobs[result->status]++;
    passage_end_stage(passage, STAGE_RECORD);
    if (result->status == STATUS_SYSTEM_ERROR && passage->pipeline->db)
        log_error("%s", result->error_message);
    log_debug("%s, for the tenant %s", status_name(result->status), passage->job->tenant);
}

static void give_claim_up(struct passage *passage)
{
    struct error cause = *passage->err;
    if (audit_interrupt(passage->pipeline->db, passage->run, passage->err))
        *passage->err = cause;
    else
        passage->verdict = VERDICT_NO_DATABASE;
}

void step_record(struct passage *passage)
{
    if (passage->pipeline->abandoning && passage->result.status == STATUS_CANCELLED)
        passage->verdict = VERDICT_RETRY;
    bool answered = passage->verdict == VERDICT_ANSWERED || passage->verdict == VERDICT_GIVEN_UP;
    if (answered && passage->ticket->reply.len)
        passage->pipeline->stats.duplicates++;
    else if (answered)
        record_result(passage);
    else if (passage->keeps_claim)
        passage->ticket->kept_run = passage->run;
    else if (passage->run)
        give_claim_up(passage);
}
