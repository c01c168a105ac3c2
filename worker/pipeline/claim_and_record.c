/* The claim before a run and the record after it. */
#include <string.h>

#include "broker/topology.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "pipeline/attempt.h"

/* For a job that kills workers before it can be claimed, and so leaves no trace. */
enum { MOST_REDELIVERIES = BROKER_DELIVERY_LIMIT / 2 };

static struct claim_request claim_request_of(const struct attempt *attempt)
{
    return (struct claim_request){
        .worker = attempt->result.worker,
        .delivery = attempt->delivery->serial,
        .job = attempt->job,
        .message = attempt->delivery->message,
        .session_run = attempt->session_run,
        .replay_of = attempt->delivery->original.run,
    };
}

static void fail_for_audit(struct attempt *attempt)
{
    const char *worker = attempt->result.worker;
    result_free(&attempt->result);
    attempt->result = result_create(attempt->job, worker, attempt->delivery->reply.max);
    result_fail(&attempt->result, STATUS_SYSTEM_ERROR, "audit_failed",
                "the job could not be audited: %s. Tell the operator", attempt->err->message);
}

static bool handle_audit_failure(struct attempt *attempt)
{
    if (attempt->err->code == ERR_UNAVAILABLE)
        return attempt_defer(attempt, NEXT_AWAIT_DATABASE);
    fail_for_audit(attempt);
    return false;
}

bool delivery_has_senders_id(const struct delivery *delivery)
{
    struct span object = {0};
    struct error ignored = {0};
    return (delivery->message_id && strcmp(delivery->message_id, delivery->job.id) == 0) ||
           (json_check(delivery->message, &object, &ignored) &&
            json_type_of(json_get(object, "id")) != JSON_NULL);
}

/* Jobs that only shared a worker with the culprit come back as often, but die with it less. */
static bool check_history(struct attempt *attempt)
{
    uint32_t redeliveries = attempt->delivery->redeliveries;
    uint32_t most = attempt->config->worker.max_attempts;
    int64_t deaths = 0;
    if (redeliveries >= most &&
        !audit_count_deaths(attempt->pipeline->db, attempt->job,
                            delivery_has_senders_id(attempt->delivery), &deaths, attempt->err))
        return handle_audit_failure(attempt);
    if (deaths < most && redeliveries < MOST_REDELIVERIES)
        return true;
    result_fail(&attempt->result, STATUS_SYSTEM_ERROR, "too_many_deliveries",
                "the job was delivered %u times and no worker lived to answer it, so it was moved "
                "to %s; see the workers' logs before you send it again",
                redeliveries + 1, topology_name(attempt->config, QUEUE_DEAD).text);
    return attempt_defer(attempt, NEXT_DEAD_LETTER);
}

static bool follow_verdict(struct attempt *attempt, enum claim_outcome next)
{
    struct result *result = &attempt->result;
    const char *id = attempt->job->id;
    if (next == CLAIM_GRANTED)
        return check_history(attempt);
    if (next == CLAIM_CANCELLED)
        result_cancel(result);
    else if (next == CLAIM_CONFLICT)
        result_fail(result, STATUS_INVALID, "id_conflict",
                    "the id \"%s\" belongs to a different job; give this one a new id", id);
    else if (next == CLAIM_STORED && attempt->delivery->reply.len == 0)
        result_fail(result, STATUS_INVALID, "result_erased",
                    "the job \"%s\" has run, and its result was erased; give it a new id", id);
    else if (next == CLAIM_BUSY && clock_left_ms(attempt->delivery->deadline_ms) == 0)
        result_fail(result, STATUS_SYSTEM_ERROR, "delivery_timeout",
                    "the job \"%s\" is still running elsewhere; send it again for its result", id);
    else if (next == CLAIM_BUSY)
        attempt->next = NEXT_WAIT;
    return false;
}

/* A step that has reached its session has taken them from there. */
static bool find_context_of_step(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    if (!job->session || job->op == OP_OPEN || attempt->session_run)
        return true;
    return audit_inherit_context(attempt->pipeline->db, &attempt->delivery->job, attempt->err);
}

bool step_claim(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    attempt->run = delivery->kept_run;
    delivery->kept_run = 0;
    if (attempt->run || !attempt->pipeline->db)
        return true;
    struct claim_request request = claim_request_of(attempt);
    struct claim claim = {0};
    if (!find_context_of_step(attempt) ||
        !audit_claim(attempt->pipeline->db, &request, &claim, &delivery->reply, attempt->err))
        return handle_audit_failure(attempt);
    attempt->run = claim.run;
    attempt_end_stage(attempt, STAGE_CLAIM);
    return follow_verdict(attempt, claim.outcome);
}

static bool write_result(struct attempt *attempt, bool with_content)
{
    struct db_pool *db = attempt->pipeline->db;
    struct buf *reply = &attempt->delivery->reply;
    buf_truncate(reply, 0);
    result_encode(&attempt->result, attempt->job, reply);
    if (!db)
        return true;
    struct claim_request request = claim_request_of(attempt);
    if (!with_content)
        request.message = (struct span){0};
    if (attempt->run)
        return audit_finish(db, attempt->run, &attempt->result, buf_span(reply), attempt->err);
    return find_context_of_step(attempt) &&
           audit_refusal(db, &request, &attempt->result, buf_span(reply), attempt->err);
}

/* The work of a job that has run is worth waiting out an outage for. */
static bool write_result_patiently(struct attempt *attempt)
{
    int64_t pause_ms = 0;
    while (!write_result(attempt, true)) {
        if (attempt->err->code != ERR_UNAVAILABLE || !attempt->result.execution.ran ||
            attempt->pipeline->abandoning || clock_left_ms(attempt->delivery->deadline_ms) == 0)
            return false;
        pause_ms = clock_backoff_ms(pause_ms);
        clock_sleep_ms(pause_ms);
    }
    return true;
}

static void record_result(struct attempt *attempt)
{
    struct error *err = attempt->err;
    bool recorded = write_result_patiently(attempt);
    if (!recorded && err->code == ERR_INVALID) {
        fail_for_audit(attempt);
        /* If even this is refused, the sender must still hear; a claim must still end. */
        recorded = write_result(attempt, false) ||
                   (err->code == ERR_INVALID &&
                    (!attempt->run || audit_interrupt(attempt->pipeline->db, attempt->run, err)));
    }
    if (!recorded) {
        buf_truncate(&attempt->delivery->reply, 0);
        attempt->next = err->code == ERR_CONFLICT ? NEXT_RETRY : NEXT_AWAIT_DATABASE;
        return;
    }
    const struct result *result = &attempt->result;
    attempt->recorded = true;
    attempt->pipeline->stats.jobs[result->status]++;
    attempt_end_stage(attempt, STAGE_RECORD);
    if (result->status == STATUS_SYSTEM_ERROR && attempt->pipeline->db)
        log_error("%s", result->error_message);
    log_debug("%s, for the tenant %s", status_name(result->status), attempt->job->tenant);
}

static void give_claim_up(struct attempt *attempt)
{
    struct error cause = *attempt->err;
    if (audit_interrupt(attempt->pipeline->db, attempt->run, attempt->err))
        *attempt->err = cause;
    else
        attempt->next = NEXT_AWAIT_DATABASE;
}

void step_record(struct attempt *attempt)
{
    if (attempt->pipeline->abandoning && attempt->result.status == STATUS_CANCELLED)
        attempt->next = NEXT_RETRY;
    bool answered = attempt->next == NEXT_REPLY || attempt->next == NEXT_DEAD_LETTER;
    if (answered && attempt->delivery->reply.len)
        attempt->pipeline->stats.duplicates++;
    else if (answered)
        record_result(attempt);
    else if (attempt->keeps_claim)
        attempt->delivery->kept_run = attempt->run;
    else if (attempt->run)
        give_claim_up(attempt);
}
