#include "pipeline/session_snapshot.h"

#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "db/checkpoints.h"
#include "pipeline/session_steps.h"
#include "session/checkpoint.h"

enum { SNAPSHOT_TIMEOUT_MS = 600000 };

static void report_success(struct span not_kept, struct outcome *outcome)
{
    outcome->result.not_kept = (struct span){arena_copy(&outcome->arena, not_kept), not_kept.len};
    outcome->result.execution.ran = true;
}

/* A copy that comes late must not replace the snapshot with a later state of the session. */
static bool check_not_taken(const struct attempt *attempt, const struct session *session,
                            struct outcome *outcome)
{
    const struct job *job = attempt->job;
    struct stored_checkpoint found = {0};
    if (attempt->delivery->redeliveries &&
        !checkpoints_find(attempt->db, job->tenant, job->snapshot, &found, &outcome->arena,
                          outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    if (!found.id)
        return true;
    if (!delivery_has_senders_id(attempt->delivery))
        return outcome_fail(outcome, STATUS_SYSTEM_ERROR, "snapshot_in_doubt",
                            "the step was delivered twice, and the snapshot \"%s\" may be its own; "
                            "send it again to replace that, and give steps an `id`",
                            job->snapshot);
    struct span not_kept = {0};
    if (found.session_run != session->run || !span_is(span_of(found.step_id), job->id) ||
        !json_check(found.content.not_kept, &not_kept, outcome->err))
        return true;
    report_success(not_kept, outcome);
    return false;
}

static void report_failure(const struct attempt *attempt, const struct session *session,
                           struct outcome *outcome)
{
    const struct error *err = outcome->err;
    struct result *result = &outcome->result;
    bool may_pass = err->code == ERR_UNAVAILABLE || err->code == ERR_CONFLICT;
    if (delivery_is_cancelled(attempt->delivery))
        result_cancel(result);
    else if (sandbox_has_ended(session->box))
        outcome_sandbox_failed(outcome);
    else if (may_pass && !delivery_is_overdue(attempt->delivery))
        outcome_suspend(outcome, NEXT_WAIT);
    else if (err->code == ERR_OVER_QUOTA)
        result_fail(result, STATUS_REJECTED, "quota_exceeded",
                    "no snapshot was taken: %s; delete snapshots or blobs, or ask the operator to "
                    "raise the limit",
                    err->message);
    else if (err->code == ERR_TOO_LARGE || err->code == ERR_NO_MEMORY)
        result_fail(result, STATUS_REJECTED, "checkpoint_too_large",
                    "no snapshot was taken, and the session is intact: %s", err->message);
    else if (err->code == ERR_INVALID)
        result_fail(result, STATUS_REJECTED, "content_erased",
                    "the session cannot be stored: %s; open a new one", err->message);
    else
        result_fail(result, STATUS_SYSTEM_ERROR, "snapshot_failed",
                    "no snapshot was taken: %s. Send the step again, or tell the operator",
                    err->message);
}

static void take(const struct attempt *attempt, struct session *session, struct outcome *outcome)
{
    const struct delivery *delivery = attempt->delivery;
    struct checkpoint_request request = {
        .config = attempt->config,
        .db = attempt->db,
        .blobs = attempt->services->blobs,
        .worker = attempt->worker,
        .snapshot = attempt->job->snapshot,
        .step_id = attempt->job->id,
        .cancel_fd = delivery->cancel_fd,
        .deadline_ms = MIN(delivery->deadline_ms, clock_ms() + SNAPSHOT_TIMEOUT_MS),
    };
    AUTO_CHECKPOINT_REPORT struct checkpoint_report report = {0};
    session_refresh_usage(session);
    if (!checkpoint_take(session, &request, &report, outcome->err)) {
        report_failure(attempt, session, outcome);
        return;
    }
    report_success(buf_span(&report.not_kept), outcome);
    spares_expect_fork(
        attempt->services->spares, session,
        (struct session_needs){.packages = report.packages, .modules = report.modules});
}

void step_snapshot(const struct attempt *attempt, struct session *session, struct outcome *outcome)
{
    if (!attempt->db)
        result_fail(&outcome->result, STATUS_INVALID, "invalid_job",
                    "snapshots need the database, so there are none with --local");
    else if (!session->complete)
        result_fail(&outcome->result, STATUS_INVALID, "session_not_found",
                    "the session \"%s\" is still opening; wait for that result", session->key.name);
    else if (attempt->job->replay_of) /* It must not replace what its original stored. */
        report_success(span_of("[]"), outcome);
    else if (check_not_taken(attempt, session, outcome) &&
             step_charge_limit(attempt, session, outcome))
        take(attempt, session, outcome);
}
