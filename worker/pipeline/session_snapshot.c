#include "pipeline/session_snapshot.h"

#include <string.h>

#include "blob/quota.h"
#include "common/clock.h"
#include "common/json.h"
#include "db/checkpoints.h"
#include "pipeline/session_steps.h"
#include "session/checkpoint.h"

enum { SNAPSHOT_TIMEOUT_MS = 600000 };

void step_report_stored(struct span not_kept, struct outcome *outcome)
{
    outcome->result.not_kept = (struct span){arena_copy(&outcome->arena, not_kept), not_kept.len};
    outcome->result.execution.ran = true;
}

/* A copy that comes late must not replace the snapshot with a later state of the session. */
static bool check_not_taken(const struct attempt *attempt, int64_t session_run,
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
    if (found.session_run != session_run || !span_is(span_of(found.step_id), job->id) ||
        !json_check(found.content.not_kept, &not_kept, outcome->err))
        return true;
    step_report_stored(not_kept, outcome);
    return false;
}

void step_report_not_stored(const struct attempt *attempt, const struct session *session,
                            struct outcome *outcome)
{
    const struct error *err = outcome->err;
    struct result *result = &outcome->result;
    const char *what =
        attempt->job->op == OP_PAUSE ? "nothing was paused" : "no snapshot was taken";
    bool may_pass = err->code == ERR_UNAVAILABLE || err->code == ERR_CONFLICT;
    if (delivery_is_cancelled(attempt->delivery))
        result_cancel(result);
    else if (session && sandbox_has_ended(session->box))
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
                    "%s, and the session is intact: %s", what, err->message);
    else if (err->code == ERR_INVALID)
        result_fail(result, STATUS_REJECTED, "content_erased",
                    "the session cannot be stored: %s; open a new one", err->message);
    else
        result_fail(result, STATUS_SYSTEM_ERROR, "snapshot_failed",
                    "%s: %s. Send the step again, or tell the operator", what, err->message);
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
        .changes = session->changes,
        .memory_mb = session_limit_mb(session),
        .cancel_fd = delivery->cancel_fd,
        .deadline_ms = MIN(delivery->deadline_ms, clock_ms() + SNAPSHOT_TIMEOUT_MS),
    };
    AUTO_CHECKPOINT_REPORT struct checkpoint_report report = {0};
    session_refresh_usage(session);
    if (!checkpoint_take(session, &request, &report, outcome->err)) {
        step_report_not_stored(attempt, session, outcome);
        return;
    }
    step_report_stored(buf_span(&report.not_kept), outcome);
    spares_expect_fork(
        attempt->services->spares, session,
        (struct session_needs){.packages = report.packages, .modules = report.modules});
}

bool step_check_storable(const struct attempt *attempt, const struct session *session,
                         struct outcome *outcome)
{
    if (!attempt->db)
        return outcome_fail(
            outcome, STATUS_INVALID, "invalid_job",
            "snapshots and pauses need the database, so there are none with --local");
    if (!session->complete)
        return outcome_fail(outcome, STATUS_INVALID, "session_not_found",
                            "the session \"%s\" is still opening; wait for that result",
                            session->key.name);
    return true;
}

static bool check_wanted(const struct attempt *attempt, int64_t session_run,
                         struct outcome *outcome)
{
    if (!attempt->job->replay_of)
        return check_not_taken(attempt, session_run, outcome);
    /* A replay must not replace what its original stored. */
    step_report_stored(span_of("[]"), outcome);
    return false;
}

void step_snapshot(const struct attempt *attempt, struct session *session, struct outcome *outcome)
{
    if (step_check_storable(attempt, session, outcome) &&
        check_wanted(attempt, session->run, outcome) &&
        step_charge_limit(attempt, session, outcome))
        take(attempt, session, outcome);
}

void step_snapshot_paused(const struct attempt *attempt, int64_t session_run,
                          struct outcome *outcome)
{
    const struct job *job = attempt->job;
    struct new_checkpoint snapshot = {
        .session_run = session_run,
        .snapshot = job->snapshot,
        .step_id = job->id,
        .quota = blob_quota(attempt->config, job->tenant),
        .max_snapshots = attempt->config->sessions.max_snapshots,
    };
    struct span not_kept = {0};
    if (!check_wanted(attempt, session_run, outcome))
        return;
    if (checkpoints_copy(attempt->db, &snapshot, &not_kept, &outcome->arena, outcome->err) &&
        json_check(not_kept, &not_kept, outcome->err))
        step_report_stored(not_kept, outcome);
    else
        step_report_not_stored(attempt, NULL, outcome);
}
