#include "pipeline/session_routing.h"

#include <string.h>

#include "db/audit_write.h"
#include "pipeline/process_steps.h"
#include "pipeline/replay_check.h"
#include "pipeline/session_steps.h"
#include "session/charges.h"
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

static bool refuse_gone(const struct job *job, enum session_state state, struct outcome *outcome)
{
    /* A session that the database has as open on this worker, which does not hold it, is lost. */
    const char *code = "session_lost";
    const char *why = "was lost, with its worker or its container";
    if (state == SESSION_UNKNOWN) {
        code = "session_not_found";
        why = "is not open";
    } else if (state == SESSION_EXPIRED) {
        code = "session_expired";
        why = "was idle or open for too long, and has been closed";
    }
    refusal_set(&outcome->deferred_refusal, STATUS_INVALID, code,
                "the session \"%s\" %s; open it with session.open", job->session, why);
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

static bool find_worker_with_room(const struct attempt *attempt, const struct step_route *route,
                                  struct outcome *outcome)
{
    char peer[WORKER_NAME_SIZE] = "";
    struct session_registry *sessions = attempt->services->sessions;
    struct error why = {0};
    if (!attempt->job->language) /* Its `from` names nothing usable, for which it is refused. */
        return true;
    if (session_registry_room_for(sessions, attempt->job, &why) != ROOM_NONE)
        return check_not_refused_since(attempt, *route->session_run, outcome);
    if (attempt->db) {
        /* The database shows only which workers are full. Others may have no room for this tenant
         * or this size, and must not pass the open round in a circle. */
        struct host_search search = {
            .worker = attempt->worker,
            .queue_prefix = attempt->config->queue.prefix,
            .session = attempt->job->session,
            .only_later = attempt->delivery->from_peer && !session_registry_is_full(sessions),
        };
        /* First, or two workers that have just begun to stop would each pass it to the other. */
        if (!session_registry_publish_capacity(sessions, outcome->err) ||
            !session_host_find_available(attempt->db, &search, peer, outcome->err))
            return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    }
    if (*peer)
        return forward(attempt, route, peer, outcome);
    refusal_set(&outcome->deferred_refusal, STATUS_REJECTED, "too_many_sessions", "%s",
                why.message);
    return true;
}

static bool look_elsewhere(const struct attempt *attempt, const struct step_route *route,
                           struct session_key key, struct outcome *outcome)
{
    struct session_location found = {0};
    if (attempt->db && !session_owners_find(attempt->db, key, &found, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    if (found.state == SESSION_OPEN && strcmp(found.worker, attempt->worker) != 0) {
        if (!is_first_session_found(route, found.opened_run))
            return refuse_reopened(attempt->job, outcome);
        return forward(attempt, route, found.worker, outcome);
    }
    if (attempt->job->op == OP_OPEN)
        return find_worker_with_room(attempt, route, outcome);
    return refuse_gone(attempt->job, found.state, outcome);
}

static void inherit_settings(struct job *job, const struct session *session)
{
    struct limits own = job->limits;
    /* A turn that names the session's language gets the session's version of it. */
    if (!job->language || job->language == session->language->default_version)
        job->language = session->language;
    job->limits = session->limits;
    if (job->op != OP_TURN)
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
        inherit_settings(route->job, session);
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
