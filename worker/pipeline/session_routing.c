#include "pipeline/session_routing.h"

#include <string.h>

#include "db/audit_write.h"
#include "db/checkpoints.h"
#include "db/paused_sessions.h"
#include "pipeline/interpreter_steps.h"
#include "pipeline/process_steps.h"
#include "pipeline/replay_check.h"
#include "pipeline/session_pause.h"
#include "pipeline/session_placement.h"
#include "pipeline/session_restore.h"
#include "pipeline/step_end.h"
#include "session/file_steps.h"
#include "session/ownership.h"

/* Refusals here are deferred, so that a step that has run gets its stored result regardless. So a
 * function that refuses returns true: the step goes on to its claim. */

static bool postpone_or_refuse(const struct attempt *attempt, enum next_action next,
                               struct outcome *outcome)
{
    if (!delivery_is_overdue(attempt->delivery))
        return outcome_postpone(outcome, next);
    refusal_set(&outcome->deferred_refusal, STATUS_SYSTEM_ERROR, "delivery_timeout",
                "the session \"%s\" was busy or out of reach for too long; send the step again",
                attempt->job->session);
    return true;
}

/* Each delivery of a turn with no id gets a new one, so the claim cannot tell if it has run. */
static bool may_have_run(const struct delivery *delivery)
{
    enum op op = delivery->job.op;
    bool may_repeat = op == OP_PROCESS_LIST || op == OP_PROCESS_RESIZE;
    return (op == OP_TURN || (op_is_process_step(op) && !may_repeat)) && delivery->redeliveries &&
           !delivery_has_senders_id(delivery);
}

static bool refuse_in_doubt(struct outcome *outcome)
{
    refusal_set(&outcome->deferred_refusal, STATUS_SYSTEM_ERROR, "turn_in_doubt",
                "the step was delivered twice and may have run already; give steps an `id`");
    return true;
}

static bool refuse_lost(const struct attempt *attempt, const struct session_location *found,
                        struct outcome *outcome)
{
    int64_t checkpoint_run = found->checkpoint_id ? found->opened_run : 0;
    if (checkpoint_run && attempt->job->op == OP_CLOSE) {
        if (!checkpoints_delete_automatic(attempt->db, checkpoint_run, outcome->err))
            return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
        checkpoint_run = 0;
    }
    step_refuse_lost(attempt->job, ", with its worker or its container", checkpoint_run,
                     &outcome->deferred_refusal);
    return true;
}

static bool refuse_gone(const struct job *job, enum session_state state, struct outcome *outcome)
{
    bool has_expired = state == SESSION_EXPIRED;
    refusal_set(&outcome->deferred_refusal, STATUS_INVALID,
                has_expired ? "session_expired" : "session_not_found",
                "the session \"%s\" %s; open it with session.open", job->session,
                has_expired ? "was idle or open for too long, and has been closed" : "is not open");
    return true;
}

static bool refuse_reopened(const struct job *job, struct outcome *outcome)
{
    refusal_set(&outcome->deferred_refusal, STATUS_INVALID, "session_lost",
                "the session \"%s\" ended before this step was done, and has been opened anew; "
                "send the step again if it suits the new one",
                job->session);
    return true;
}

/* A copy of a session.open can outlive its refusal, as in a frozen worker, and must not open what
 * the client has given up on. So it carries the count of its id's refusals, which then rises. */
static bool count_refusals(const struct attempt *attempt, int64_t *count_plus_one,
                           struct outcome *outcome)
{
    int64_t count = 0;
    if (!audit_count_refusals(attempt->db, attempt->job, &count, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    *count_plus_one = count + 1;
    return true;
}

static bool check_not_refused_since(const struct attempt *attempt, int64_t count_plus_one,
                                    struct outcome *outcome)
{
    int64_t now = 0;
    if (count_plus_one == 0)
        return true;
    if (!count_refusals(attempt, &now, outcome))
        return false;
    if (now > count_plus_one)
        refusal_set(&outcome->deferred_refusal, STATUS_INVALID, "session_not_found",
                    "the session \"%s\" was not opened, since this session.open was refused while "
                    "a copy of it was on its way; send it again",
                    attempt->job->session);
    return true;
}

static bool forward(const struct attempt *attempt, const struct step_route *route, const char *peer,
                    struct outcome *outcome)
{
    if (attempt->job->op == OP_OPEN && *route->session_run == 0 &&
        !count_refusals(attempt, route->session_run, outcome))
        return false;
    if (may_have_run(attempt->delivery))
        return refuse_in_doubt(outcome);
    if (postpone_or_refuse(attempt, NEXT_FORWARD, outcome))
        return true;
    text_format(route->peer, WORKER_NAME_SIZE, "%s", peer);
    return false;
}

/* A copy of a step can outlive the answer that its session is lost, as in a frozen worker. By the
 * time it is served, the client may have opened the name again. */
static bool is_first_session_found(const struct step_route *route, int64_t opened_run)
{
    if (route->job->op == OP_OPEN)
        return true;
    if (*route->session_run == 0)
        *route->session_run = opened_run;
    return *route->session_run == opened_run;
}

/* *is_here says whether the session is to open or wake on this worker. */
static bool find_room(const struct attempt *attempt, const struct step_route *route,
                      uint32_t limit_mb, bool *is_here, struct outcome *outcome)
{
    struct room_need need = {.tenant = attempt->job->tenant,
                             .limit_mb = limit_mb,
                             .is_new = true,
                             .wakes = attempt->job->op != OP_OPEN};
    char peer[WORKER_NAME_SIZE] = "";
    switch (place_session(attempt, &need, peer, outcome->err)) {
    case PLACE_HERE:
        *is_here = true;
        return true;
    case PLACE_AT_PEER:
        return forward(attempt, route, peer, outcome);
    case PLACE_LATER:
        return postpone_or_refuse(attempt, NEXT_WAIT, outcome);
    case PLACE_UNKNOWN:
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    default:
        refusal_set(&outcome->deferred_refusal, STATUS_REJECTED, "too_many_sessions", "%s%s",
                    outcome->err->message,
                    need.wakes ? ". The step did not run, and the session stays paused" : "");
        return true;
    }
}

static bool route_open(const struct attempt *attempt, const struct step_route *route,
                       struct outcome *outcome)
{
    if (!attempt->job->language) /* Its `from` names nothing usable, for which it is refused. */
        return true;
    bool is_here = false;
    return find_room(attempt, route, session_limit_for(attempt->job), &is_here, outcome) &&
           (!is_here || check_not_refused_since(attempt, *route->session_run, outcome));
}

/* A wake would undo the pause, only to find that the process has gone. */
static bool needs_earlier_process(const struct delivery *delivery)
{
    const struct job *step = &delivery->job;
    return delivery->sleep.last_ms || step->process.pid ||
           (step->op == OP_PROCESS_READ && step->process.reader);
}

static bool refuse_ended_process(struct outcome *outcome)
{
    refusal_set(&outcome->deferred_refusal, STATUS_INVALID, "process_not_found",
                "the process ended as its session was paused; start it with process.start");
    return true;
}

static bool route_to_paused(const struct attempt *attempt, const struct step_route *route,
                            const struct session_location *found, struct outcome *outcome)
{
    if (may_have_run(attempt->delivery))
        return refuse_in_doubt(outcome);
    if (needs_earlier_process(attempt->delivery))
        return refuse_ended_process(outcome);
    struct session_key key = {.tenant = attempt->job->tenant, .name = attempt->job->session};
    if (op_needs_container(attempt->job->op) &&
        !paused_session_keep(attempt->db, key, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    /* The settings may have changed since, and a wake that has begun has applied them. */
    const struct job *open = restore_attempt(attempt).job;
    uint32_t limit_mb = open == attempt->job ? found->limit_mb : session_limit_for(open);
    bool is_here = !op_needs_container(attempt->job->op);
    if (!is_here && !find_room(attempt, route, limit_mb, &is_here, outcome))
        return false;
    if (is_here)
        *route->paused = *found;
    return true;
}

static bool look_elsewhere(const struct attempt *attempt, const struct step_route *route,
                           struct session_key key, struct outcome *outcome)
{
    struct session_location found = {0};
    if (attempt->db && !session_owners_find(attempt->db, key, &found, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    if (found.state != SESSION_OPEN && found.state != SESSION_PAUSED) {
        if (attempt->job->op == OP_OPEN)
            return route_open(attempt, route, outcome);
        return found.state == SESSION_LOST ? refuse_lost(attempt, &found, outcome)
                                           : refuse_gone(attempt->job, found.state, outcome);
    }
    if (!is_first_session_found(route, found.opened_run))
        return refuse_reopened(attempt->job, outcome);
    if (found.state == SESSION_PAUSED)
        return route_to_paused(attempt, route, &found, outcome);
    if (strcmp(found.worker, attempt->worker) != 0)
        return forward(attempt, route, found.worker, outcome);
    if (!session_registry_disown(attempt->services->sessions, key, found.opened_run, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    return outcome_postpone(outcome, NEXT_RETRY);
}

static void inherit_settings(struct job *job, const struct config *config, struct session *session)
{
    struct limits own = job->limits;
    if (!job->language && job->interpreter)
        job->language = interpreter_language(config, session, job->interpreter);
    job->language = session_version_of(session, job->language ?: session->language);
    job->limits = session->limits;
    home_apply(job, session->spec.home);
    if (job->op != OP_TURN && !op_changes_interpreters(job->op))
        return;
    job->limits.timeout_ms = own.timeout_ms ?: session->limits.timeout_ms;
    job->limits.cpu_ms = own.cpu_ms ?: session->limits.cpu_ms;
    job->limits.output_bytes = own.output_bytes ?: session->limits.output_bytes;
    if (!job->names_policy || job->policy < session->policy)
        job->policy = session->policy;
    if (!session->auto_dependencies)
        job->auto_dependencies = false;
    job->image = session->image_name ? arena_copy(&job->arena, span_of(session->image_name)) : NULL;
}

static bool serve_here(const struct attempt *attempt, const struct step_route *route,
                       struct session *session, struct outcome *outcome)
{
    if (!is_first_session_found(route, session->run)) {
        step_release_session(attempt, session);
        return refuse_reopened(attempt->job, outcome);
    }
    if (!session_files_admit(attempt->services->sessions, session, attempt->job->op,
                             attempt->delivery)) {
        step_release_session(attempt, session);
        return postpone_or_refuse(attempt, NEXT_WAIT, outcome);
    }
    *route->session = session;
    job_inherit_context(route->job, session->user_id, session->agent_id);
    if (attempt->job->op != OP_OPEN)
        inherit_settings(route->job, attempt->config, session);
    replay_check_step(attempt->job, session->replayed_run, route->original,
                      &outcome->deferred_refusal);
    if (may_have_run(attempt->delivery))
        return refuse_in_doubt(outcome);
    return true;
}

/* While its packages are installed, a session exists although it has yet to open. */
static bool is_cancelled_while_opening(const struct delivery *delivery,
                                       const struct session *session)
{
    return delivery->job.op == OP_OPEN && delivery->row.state == ROW_KEPT && !session->complete &&
           delivery_is_cancelled(delivery);
}

static bool join_busy_session(const struct attempt *attempt, const struct step_route *route,
                              struct session_key key, struct outcome *outcome)
{
    struct session *session = NULL;
    if (op_is_side_step(attempt->job->op) &&
        !session_registry_share(attempt->services->sessions, key, &session, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    if (!session)
        return postpone_or_refuse(attempt, NEXT_WAIT, outcome);
    return serve_here(attempt, route, session, outcome);
}

/* Whichever step comes next takes a wake on, since the one that began it may have gone. One that
 * needs no container holds it until it is served. If it broke the wake off and was routed again,
 * the steps that wait could always have begun another by then. */
static bool join_wake(const struct attempt *attempt, const struct step_route *route,
                      struct session *session, struct outcome *outcome)
{
    if (!is_first_session_found(route, session->run)) {
        session_registry_release(attempt->services->sessions, session);
        return refuse_reopened(attempt->job, outcome);
    }
    *route->paused = (struct session_location){.state = SESSION_PAUSED,
                                               .opened_run = session->run,
                                               .checkpoint_id = session->history.restored_id};
    *route->session = session;
    return true;
}

/* While its packages are installed, a fork has neither its files nor its variables. */
static bool would_overtake_fork(const struct job *step, const struct session *session)
{
    return !session->complete && session->history.restored_id && step->op != OP_OPEN &&
           step->op != OP_CLOSE;
}

static bool find_session(const struct attempt *attempt, const struct step_route *route,
                         struct outcome *outcome)
{
    struct session_registry *sessions = attempt->services->sessions;
    struct session_key key = {.tenant = attempt->job->tenant, .name = attempt->job->session};
    bool busy = false;
    struct session *session = session_registry_acquire(sessions, key, &busy);
    if (busy)
        return join_busy_session(attempt, route, key, outcome);
    if (session && is_cancelled_while_opening(attempt->delivery, session)) {
        session_registry_end(sessions, session, SESSION_UNKNOWN);
        return true;
    }
    if (session && !session_registry_confirm(sessions, &session, outcome->err)) {
        session_registry_release(sessions, session);
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    }
    if (!session)
        return look_elsewhere(attempt, route, key, outcome);
    if (session->is_waking)
        return join_wake(attempt, route, session, outcome);
    /* The second, or a session that always has a step waiting would never be paused. */
    if (would_overtake_fork(attempt->job, session) ||
        (session_registry_is_leaving(sessions) && session_can_move(session))) {
        session_registry_release(sessions, session);
        return postpone_or_refuse(attempt, NEXT_WAIT, outcome);
    }
    if (op_is_side_step(attempt->job->op))
        session_registry_downgrade(sessions, session);
    return serve_here(attempt, route, session, outcome);
}

bool route_step(const struct attempt *attempt, const struct step_route *route,
                struct outcome *outcome)
{
    const struct language *language = attempt->job->language;
    if (language && language->kernel.count == 0) {
        refusal_set(&outcome->deferred_refusal, STATUS_INVALID, "invalid_job",
                    "language: %s has no sessions; send it as a job", language->name);
        return true;
    }
    if (!process_step_may_wait(attempt, outcome))
        return true;
    /* The step itself may end the session, so once it has been passed on, the peer's answer counts
     * and the list of owners does not. */
    if (*route->peer) {
        bool peer_serves = false;
        if (!session_host_is_serving(attempt->db, route->peer, &peer_serves, outcome->err))
            return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
        if (peer_serves)
            return postpone_or_refuse(attempt, NEXT_FORWARD, outcome);
        *route->peer = '\0';
    }
    if (!session_registry_is_serving(attempt->services->sessions))
        return outcome_postpone(outcome, NEXT_HAND_BACK);
    return find_session(attempt, route, outcome);
}
