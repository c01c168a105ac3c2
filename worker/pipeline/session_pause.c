#include "pipeline/session_pause.h"

#include "db/paused_sessions.h"
#include "pipeline/session_open.h"
#include "pipeline/session_snapshot.h"
#include "session/pause.h"

void step_pause(const struct attempt *attempt, struct session **session, struct outcome *outcome)
{
    AUTO_CHECKPOINT_REPORT struct checkpoint_report report = {0};
    if (!step_check_storable(attempt, *session, outcome))
        return;
    if (!session_prepare_pause(attempt->services->sessions, *session, &report, outcome->err)) {
        step_report_not_stored(attempt, *session, outcome);
        return;
    }
    step_report_stored(buf_span(&report.not_kept), outcome);
    step_close(attempt, session, SESSION_PAUSED, outcome);
}

bool op_needs_container(enum op op)
{
    return op != OP_OPEN && op != OP_CLOSE && op != OP_PAUSE && op != OP_SNAPSHOT;
}

void step_while_paused(const struct attempt *attempt, const struct session_location *paused,
                       struct outcome *outcome)
{
    const struct job *job = attempt->job;
    struct session_key key = {.tenant = job->tenant, .name = job->session};
    if (job->op == OP_OPEN && !step_check_same_settings(job, paused->fingerprint, outcome))
        return;
    if (!paused_session_use(attempt->db, key, paused->opened_run, attempt->delivery->row.run,
                            job->op == OP_CLOSE, outcome->err))
        outcome_postpone(outcome,
                         outcome->err->code == ERR_CONFLICT ? NEXT_RETRY : NEXT_AWAIT_DATABASE);
    else if (job->op == OP_SNAPSHOT)
        step_snapshot_paused(attempt, paused->opened_run, outcome);
    else
        outcome->result.execution.ran = true;
}

/* It has run no step yet, so its checkpoint still has all of it. */
void step_while_waking(const struct attempt *attempt, struct session **session,
                       struct outcome *outcome)
{
    switch (attempt->job->op) {
    case OP_SNAPSHOT:
        step_snapshot_paused(attempt, (*session)->run, outcome);
        break;
    case OP_PAUSE:
        step_close(attempt, session, SESSION_PAUSED, outcome);
        break;
    case OP_CLOSE:
        (*session)->is_waking = false; /* Or its end would leave it paused. */
        step_close(attempt, session, SESSION_UNKNOWN, outcome);
        break;
    default:
        if (step_check_same_settings(attempt->job, (*session)->fingerprint, outcome))
            outcome->result.execution.ran = true;
    }
}
