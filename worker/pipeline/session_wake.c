#include "pipeline/session_wake.h"

#include "pipeline/grants.h"
#include "pipeline/restore.h"
#include "pipeline/session_open.h"
#include "pipeline/session_restore.h"
#include "session/notices.h"

/* What a wake holds until its attempt ends. */
struct wake {
    struct session *session; /* Acquired, or NULL. */
    struct memory_charge charge;
    struct sandbox_spec spec;
    struct secrets secrets;
};

static void forget_restore(struct delivery *delivery)
{
    restore_free(delivery->restore);
    delivery->restore = NULL;
}

static bool restore(const struct attempt *attempt, struct delivery *delivery, int64_t session_run,
                    struct wake *wake, struct outcome *outcome)
{
    if (!restore_find_for_wake(attempt, delivery, session_run, outcome) ||
        !restore_plan(attempt, delivery->restore, &wake->spec, outcome) ||
        outcome->deferred_refusal.code || !restore_fetch(attempt, delivery->restore, outcome))
        return false;
    struct attempt open = restore_attempt(attempt);
    if (!wake->session &&
        !(step_charge_open(&open, &wake->charge, outcome) &&
          grants_fetch_secrets(open.job, attempt->config, &wake->spec, &wake->secrets, outcome) &&
          step_create_session(&open, &wake->spec, &wake->secrets, &wake->charge, &wake->session,
                              outcome)))
        return false;
    return restore_fill(attempt, delivery->restore, wake->session, outcome);
}

static void finish(struct session_registry *sessions, const struct restore *restore,
                   struct session *session)
{
    struct restore_losses losses = restore_list_losses(restore);
    session_notices_set_restored(sessions, session, &losses);
    /* Filling it is no step's work, and no change. */
    session_take_cpu_us(session);
    session->changes = restore->stored.content.changes;
    session_registry_complete(sessions, session);
    session_registry_release(sessions, session);
}

/* A step that has run before must still get its stored result. */
static void defer_failure(const struct attempt *attempt, struct outcome *outcome)
{
    struct result *result = &outcome->result;
    if (!outcome->deferred_refusal.code)
        refusal_set(&outcome->deferred_refusal, result->status,
                    result->error_code ?: status_name(result->status),
                    "the session could not be woken, and stays paused: %s", result->error_message);
    result_free(result);
    *result = result_create(attempt->job, attempt->worker, attempt->delivery->reply.max);
}

bool wake_session(const struct attempt *attempt, struct delivery *delivery,
                  const struct session_location *paused, struct session **begun,
                  struct outcome *outcome)
{
    struct session_registry *sessions = attempt->services->sessions;
    struct wake wake = {.session = *begun};
    *begun = NULL;
    if (delivery->restore && delivery->restore->stored.id != paused->checkpoint_id)
        forget_restore(delivery);
    if (restore(attempt, delivery, paused->opened_run, &wake, outcome)) {
        finish(sessions, delivery->restore, wake.session);
        forget_restore(delivery);
        return outcome_postpone(outcome, NEXT_RETRY);
    }
    if (wake.charge.mb)
        pool_lower_charge(attempt->services->pool, &wake.charge, 0);
    if (wake.session && outcome->state == OUTCOME_SUSPENDED)
        session_registry_release(sessions, wake.session);
    else if (wake.session)
        session_registry_end(sessions, wake.session, SESSION_PAUSED);
    if (outcome->state != OUTCOME_RESULT)
        return false;
    defer_failure(attempt, outcome);
    forget_restore(delivery);
    return true;
}
