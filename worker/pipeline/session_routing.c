/* Finds where a session's step belongs: here, with another worker, or nowhere. */
#include <string.h>

#include "common/clock.h"
#include "common/thread.h"
#include "pipeline/attempt.h"

/* It counts after the claim, so that a step that has run gets its stored result regardless. */
#define obstruct(attempt, ...) (result_fail(&(attempt)->deferred_refusal, __VA_ARGS__), true)

static bool wait_or_give_up(struct attempt *attempt, enum next_action next)
{
    if (clock_left_ms(attempt->delivery->deadline_ms) > 0)
        return attempt_defer(attempt, next);
    return obstruct(attempt, STATUS_SYSTEM_ERROR, "delivery_timeout",
                    "the session \"%s\" was busy or out of reach for too long; send the step again",
                    attempt->job->session);
}

/* Each delivery of a step with no id gets a new one, so the claim cannot tell if it has run. */
static bool is_in_doubt(struct attempt *attempt)
{
    const struct delivery *delivery = attempt->delivery;
    if (attempt->job->op != OP_TURN || !delivery->redeliveries || delivery_has_senders_id(delivery))
        return false;
    return obstruct(attempt, STATUS_SYSTEM_ERROR, "turn_in_doubt",
                    "the turn was delivered twice and may have run already; give turns an `id`");
}

/* A copy of an opening can outlive its refusal, as in a frozen worker, and must not open what the
 * client has given up on. So it carries the count of its id's refusals, which then rises. */
static bool count_refusals(struct attempt *attempt, int64_t *count_plus_one)
{
    int64_t count = 0;
    if (!audit_count_refusals(attempt->pipeline->db, attempt->job, &count, attempt->err))
        return attempt_defer(attempt, NEXT_AWAIT_DATABASE);
    *count_plus_one = count + 1;
    return true;
}

static bool forward(struct attempt *attempt, const char *worker)
{
    struct delivery *delivery = attempt->delivery;
    if (attempt->job->op == OP_OPEN && !delivery->session_run &&
        !count_refusals(attempt, &delivery->session_run))
        return false;
    if (is_in_doubt(attempt) || wait_or_give_up(attempt, NEXT_FORWARD))
        return true;
    text_format(delivery->peer, sizeof delivery->peer, "%s", worker);
    /* The end of this pass gives up a claim that was kept, which the peer would wait for. */
    attempt->run = delivery->kept_run;
    delivery->kept_run = 0;
    return false;
}

static bool report_gone(struct attempt *attempt, enum session_state state)
{
    static const struct {
        const char *code, *why;
    } reports[] = {
        [SESSION_UNKNOWN] = {"session_not_found", "is not open"},
        [SESSION_EXPIRED] = {"session_expired",
                             "was idle or open for too long, and has been closed"},
        [SESSION_LOST] = {"session_lost", "was lost, with its worker or its container"},
    };
    /* The directory says that it is here, and it is not. */
    state = state == SESSION_OPEN ? SESSION_LOST : state;
    return obstruct(attempt, STATUS_INVALID, reports[state].code,
                    "the session \"%s\" %s; open it with session.open", attempt->job->session,
                    reports[state].why);
}

/* A copy of a step can outlive the answer that its session is lost, as in a frozen worker. By the
 * time it is served, the client may have opened the name again. */
static bool stays_with_its_session(struct attempt *attempt, int64_t opened_run)
{
    int64_t *meant = &attempt->delivery->session_run;
    if (attempt->job->op == OP_OPEN)
        return true;
    *meant = *meant ?: opened_run;
    return *meant == opened_run;
}

static bool report_replaced(struct attempt *attempt)
{
    if (attempt->session)
        sessions_release(attempt->pipeline->services.sessions, attempt->session);
    attempt->session = NULL;
    return obstruct(attempt, STATUS_INVALID, "session_lost",
                    "the session \"%s\" ended before this step was done, and has been opened anew; "
                    "send the step again if it suits the new one",
                    attempt->job->session);
}

static bool check_not_refused(struct attempt *attempt)
{
    int64_t then = attempt->delivery->session_run;
    int64_t now = 0;
    if (then && !count_refusals(attempt, &now))
        return false;
    if (now <= then)
        return true;
    return obstruct(attempt, STATUS_INVALID, "session_not_found",
                    "the session \"%s\" was not opened, since this session.open was refused while "
                    "a copy of it was on its way; send it again",
                    attempt->job->session);
}

static bool find_room(struct attempt *attempt)
{
    struct pipeline *pipeline = attempt->pipeline;
    char host[WORKER_NAME_SIZE] = "";
    if (sessions_have_room(pipeline->services.sessions))
        return check_not_refused(attempt);
    /* The offer first, or two workers that have just begun to stop would each pass to the other. */
    if (pipeline->db &&
        !(sessions_offer(pipeline->services.sessions, attempt->err) &&
          session_owners_find_host(pipeline->db, attempt->result.worker,
                                   attempt->config->queue.prefix, host, attempt->err)))
        return attempt_defer(attempt, NEXT_AWAIT_DATABASE);
    return *host ? forward(attempt, host)
                 : obstruct(attempt, STATUS_REJECTED, "too_many_sessions",
                            "every worker holds its max_sessions, or is stopping; close a session, "
                            "or add workers");
}

/* A turn takes from its session what it does not say itself. */
static void inherit(struct job *job, const struct session *session)
{
    struct limits own = job->limits;
    job->language = job->language ?: session->language;
    job->limits = session->limits;
    if (job->op != OP_TURN)
        return;
    job->limits.timeout_ms = own.timeout_ms ?: session->limits.timeout_ms;
    job->limits.output_bytes = own.output_bytes ?: session->limits.output_bytes;
    job->policy =
        job->names_policy && job->policy > session->policy ? job->policy : session->policy;
    job->auto_dependencies &= session->auto_dependencies;
    job->image = session->image_name ? arena_copy(&job->arena, span_of(session->image_name)) : NULL;
}

static bool serve_here(struct attempt *attempt)
{
    struct job *job = &attempt->delivery->job;
    if (!stays_with_its_session(attempt, attempt->session->run))
        return report_replaced(attempt);
    attempt->session_run = attempt->session->run;
    job_inherit_context(job, attempt->session->user_id, attempt->session->agent_id);
    if (job->op != OP_OPEN)
        inherit(job, attempt->session);
    if (!attempt->deferred_refusal.error_code)
        replay_check_step(attempt);
    is_in_doubt(attempt);
    return true;
}

static bool look_elsewhere(struct attempt *attempt, struct session_key key)
{
    struct db_pool *db = attempt->pipeline->db;
    struct session_location found = {0};
    if (db && !session_owners_find(db, key, &found, attempt->err))
        return attempt_defer(attempt, NEXT_AWAIT_DATABASE);
    if (found.state == SESSION_OPEN && strcmp(found.worker, attempt->result.worker) != 0)
        return stays_with_its_session(attempt, found.opened_run) ? forward(attempt, found.worker)
                                                                 : report_replaced(attempt);
    return attempt->job->op == OP_OPEN ? find_room(attempt) : report_gone(attempt, found.state);
}

/* While its packages are installed, a session exists although it has yet to open. */
static bool is_opening_cancelled(const struct attempt *attempt)
{
    return attempt->job->op == OP_OPEN && attempt->delivery->kept_run &&
           !attempt->session->complete && fd_wait_readable(attempt->delivery->cancel_fd, 0);
}

static bool find_afresh(struct attempt *attempt)
{
    struct session_registry *sessions = attempt->pipeline->services.sessions;
    struct session_key key = {attempt->job->tenant, attempt->job->session};
    bool busy = false;
    attempt->session = sessions_acquire(sessions, key, &busy);
    if (busy)
        return wait_or_give_up(attempt, NEXT_WAIT);
    if (attempt->session && is_opening_cancelled(attempt)) {
        sessions_end(sessions, attempt->session, SESSION_UNKNOWN);
        attempt->session = NULL;
        return true;
    }
    if (attempt->session && !sessions_confirm(sessions, &attempt->session, attempt->err))
        return attempt_defer(attempt, NEXT_AWAIT_DATABASE);
    return attempt->session ? serve_here(attempt) : look_elsewhere(attempt, key);
}

static bool lacks_kernel(struct attempt *attempt)
{
    const struct language *language = attempt->job->language;
    if (!language || language->kernel.count)
        return false;
    return obstruct(attempt, STATUS_INVALID, "invalid_job",
                    "language: %s has no sessions; send it as a job", language->name);
}

bool step_find_session(struct attempt *attempt)
{
    char *peer = attempt->delivery->peer;
    bool peer_serves = false;
    if (!attempt->job->session || lacks_kernel(attempt))
        return true;
    /* The step itself may end the session, so the peer's answer counts, and not the directory. */
    if (*peer &&
        !session_owners_host_serves(attempt->pipeline->db, peer, &peer_serves, attempt->err))
        return attempt_defer(attempt, NEXT_AWAIT_DATABASE);
    if (peer_serves)
        return wait_or_give_up(attempt, NEXT_FORWARD);
    *peer = '\0';
    return find_afresh(attempt);
}
