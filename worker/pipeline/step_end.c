#include "pipeline/step_end.h"

#include "common/clock.h"
#include "job/open_request.h"
#include "pipeline/interpreter_steps.h"
#include "session/file_steps.h"
#include "session/notices.h"

enum { MOST_WAKES_AFTER_FAILURE = 2 };

void step_release_session(const struct attempt *attempt, struct session *session)
{
    session_files_leave(attempt->services->sessions, session, attempt->delivery);
    if (op_is_side_step(attempt->job->op))
        session_registry_unshare(attempt->services->sessions, session);
    else
        session_registry_release(attempt->services->sessions, session);
}

void step_refuse_lost(const struct job *step, const char *cause, int64_t checkpoint_run,
                      struct refusal *refusal)
{
    char name[AUTOMATIC_NAME_SIZE];
    char advice[AUTOMATIC_NAME_SIZE + 128] = "";
    automatic_checkpoint_name(checkpoint_run, name);
    if (checkpoint_run)
        text_format(advice, sizeof advice,
                    ". Its last checkpoint lacks its latest steps; to go on from that, give the "
                    "open \"from\": \"%s\"",
                    name);
    refusal_set(refusal, STATUS_INVALID, "session_lost",
                "the session \"%s\" was lost%s; open it with session.open%s", step->session, cause,
                advice);
}

/* Its next attempt ends the session, and wakes it from the checkpoint. */
static bool may_start_again(struct delivery *delivery, const struct session *session)
{
    return session->stored_changes && session->stored_changes == session->changes &&
           delivery->sandboxes_lost++ < MOST_WAKES_AFTER_FAILURE;
}

static void report_loss(const struct attempt *attempt, const struct session *session,
                        struct outcome *outcome)
{
    char cause[sizeof outcome->err->message + 32];
    struct refusal refusal;
    text_format(cause, sizeof cause, " with its container (%s)", outcome->err->message);
    step_refuse_lost(attempt->job, cause, session->stored_changes ? session->run : 0, &refusal);
    outcome->state = OUTCOME_RESULT;
    result_fail(&outcome->result, refusal.status, refusal.code, "%s", refusal.message);
}

/* A side step must not take those of a running turn away from it. */
static void report_hosts(const struct attempt *attempt, const struct session *session,
                         struct outcome *outcome)
{
    if (!session->proxy || !outcome->access.len || outcome->state != OUTCOME_RESULT)
        return;
    if (op_is_side_step(attempt->job->op))
        egress_proxy_take_new_hosts(session->proxy, &outcome->access);
    else
        egress_proxy_take_hosts(session->proxy, &outcome->access);
}

/* A client reads no more than the status of an open or a pause. */
static bool tells_notices(const struct attempt *attempt, const struct outcome *outcome)
{
    enum op op = attempt->job->op;
    return outcome->state == OUTCOME_RESULT && op != OP_OPEN && op != OP_PAUSE;
}

static void tell_notices(const struct attempt *attempt, struct session *session,
                         struct outcome *outcome)
{
    struct session_registry *sessions = attempt->services->sessions;
    struct result *result = &outcome->result;
    outcome->notices = session_notices_put(sessions, session, result, &outcome->arena);
    struct interpreter *interpreter =
        attempt->job->op == OP_TURN ? interpreter_of_turn(attempt->job, session) : NULL;
    if (interpreter && result->execution.ran && result->status != STATUS_CANCELLED)
        session_notices_put_loss(sessions, session, interpreter, result, &outcome->arena);
    else
        session_notices_keep_loss(sessions, session, interpreter, result);
}

void step_end(const struct attempt *attempt, struct delivery *delivery, struct session *session,
              struct outcome *outcome)
{
    struct session_registry *sessions = attempt->services->sessions;
    if (delivery->inspection.state_lost)
        outcome->result.execution.state_lost = true;
    if (!session)
        return;
    /* The step was served from the checkpoint, and what the wake has counted is no change. */
    if (session->is_waking) {
        session_registry_release(sessions, session);
        return;
    }
    delivery->row.session_changes = session->changes;
    report_hosts(attempt, session, outcome);
    if (tells_notices(attempt, outcome))
        tell_notices(attempt, session, outcome);
    /* A pause would throw away what its installer has done. */
    if (outcome->state == OUTCOME_SUSPENDED && delivery->packages.waited)
        session->stays_until_ms = clock_ms() + SESSION_LEAST_STAY_MS;
    if (outcome->state == OUTCOME_SANDBOX_FAILED && may_start_again(delivery, session))
        outcome_postpone(outcome, NEXT_RETRY);

    bool is_lost = outcome->state == OUTCOME_SANDBOX_FAILED;
    if (is_lost)
        report_loss(attempt, session, outcome);
    /* A side step cannot end it. Its container has failed, so whoever has it next does. */
    if (is_lost && !op_is_side_step(attempt->job->op))
        session_registry_end(sessions, session, SESSION_LOST);
    else
        step_release_session(attempt, session);
}

void step_note_recorded(const struct attempt *attempt, const struct outcome *outcome)
{
    /* A result that the database refused has been replaced by one without them. */
    const struct result *result = &outcome->result;
    if (result->restored.len || result->checkpoint_skipped)
        session_notices_forget(
            attempt->services->sessions,
            (struct session_key){.tenant = attempt->job->tenant, .name = attempt->job->session},
            outcome->notices);
}
