#include "pipeline/file_steps.h"

#include "pipeline/claim_and_record.h"
#include "pipeline/session_steps.h"
#include "session/file_steps.h"

/* A removal is how a session gets memory back, so it needs none. */
static bool charge(const struct attempt *attempt, struct session *session, struct outcome *outcome)
{
    struct error why = {0};
    return attempt->job->op == OP_REMOVE ||
           step_check_room(attempt, session,
                           session_files_charge(attempt->services->sessions, session, &why), &why,
                           outcome);
}

void step_use_files(const struct attempt *attempt, struct session *session, struct outcome *outcome)
{
    bool changes = op_changes_files(attempt->job->op);
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    AUTO_CALL struct sandbox *call = step_open_call(attempt, session, outcome);
    if (!call ||
        (changes && !(charge(attempt, session, outcome) && claim_begin_change(attempt, outcome))))
        return;
    if (changes)
        step_note_files(attempt, session);
    if (op_brings_files(attempt->job->op))
        session->files_brought++;
    struct file_request request = step_file_request(attempt, session);
    if (session_run_file_step(session, call, &request, &execution, outcome->err))
        step_adopt_files(attempt, &execution, outcome);
    else
        outcome_sandbox_failed(outcome);
    /* Again, since a checkpoint or an inspection that began meanwhile may have only a part. */
    if (changes)
        step_note_files(attempt, session);
}

void step_renew_inspection(const struct attempt *attempt, const struct session *session,
                           struct inspection *inspection)
{
    if (inspection->done && inspection->files_brought != session->files_brought &&
        step_enforces_files(attempt, session)) {
        findings_free(&inspection->findings);
        inspection->findings = (struct findings){0};
        inspection->done = false;
    }
    inspection->files_brought = session->files_brought;
}
