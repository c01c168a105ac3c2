/* Finds where a session's step belongs: here, with another worker, or nowhere. */
#include <string.h>

#include "common/clock.h"
#include "common/thread.h"
#include "pipeline/attempt.h"

/* It counts after the claim, so that a step that has run gets its stored result regardless. */
#define obstruct(passage, ...) (result_fail(&(passage)->obstacle, __VA_ARGS__), true)

static bool wait_or_give_up(struct passage *passage, enum verdict verdict)
{
    if (clock_left_ms(passage->ticket->deadline_ms) > 0)
        return passage_defer(passage, verdict);
    return obstruct(passage, STATUS_SYSTEM_ERROR, "delivery_timeout",
                    "the session \"%s\" was busy or out of reach for too long; send the step again",
                    passage->job->session);
}

/* Each delivery of a step with no id gets a new one, so the claim cannot tell if it has run. */
static bool is_in_doubt(struct passage *passage)
{
    const struct ticket *ticket = passage->ticket;
    if (passage->job->op != OP_TURN || !ticket->redeliveries || ticket_has_senders_id(ticket))
        return false;
    return obstruct(passage, STATUS_SYSTEM_ERROR, "turn_in_doubt",
                    "the turn was delivered twice and may have run already; give turns an `id`");
}

/* A copy of an opening can outlive its refusal, as in a frozen worker, and must not open what the
 * client has given up on. So it carries the count of its id's refusals, which then rises. */
static bool count_refusals(struct passage *passage, int64_t *count_plus_one)
{
    int64_t count = 0;
    if (!audit_count_refusals(passage->pipeline->db, passage->job, &count, passage->err))
        return passage_defer(passage, VERDICT_NO_DATABASE);
    *count_plus_one = count + 1;
    return true;
}

static bool forward(struct passage *passage, const char *worker)
{
    struct ticket *ticket = passage->ticket;
    if (passage->job->op == OP_OPEN && !ticket->meant_session &&
        !count_refusals(passage, &ticket->meant_session))
        return false;
    if (is_in_doubt(passage) || wait_or_give_up(passage, VERDICT_FORWARD))
        return true;
    text_format(ticket->peer, sizeof ticket->peer, "%s", worker);
    /* The end of this pass gives up a claim that was kept, which the peer would wait for. */
    passage->run = ticket->kept_run;
    ticket->kept_run = 0;
    return false;
}

static bool report_gone(struct passage *passage, enum session_state state)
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
    return obstruct(passage, STATUS_INVALID, reports[state].code,
                    "the session \"%s\" %s; open it with session.open", passage->job->session,
                    reports[state].why);
}

/* A copy of a step can outlive the answer that its session is lost, as in a frozen worker. By the
 * time it is served, the client may have opened the name again. */
static bool stays_with_its_session(struct passage *passage, int64_t opened_run)
{
    int64_t *meant = &passage->ticket->meant_session;
    if (passage->job->op == OP_OPEN)
        return true;
    *meant = *meant ?: opened_run;
    return *meant == opened_run;
}

static bool report_replaced(struct passage *passage)
{
    if (passage->session)
        sessions_release(passage->pipeline->runner.sessions, passage->session);
    passage->session = NULL;
    return obstruct(passage, STATUS_INVALID, "session_lost",
                    "the session \"%s\" ended before this step was done, and has been opened anew; "
                    "send the step again if it suits the new one",
                    passage->job->session);
}

static bool check_not_refused(struct passage *passage)
{
    int64_t then = passage->ticket->meant_session;
    int64_t now = 0;
    if (then && !count_refusals(passage, &now))
        return false;
    if (now <= then)
        return true;
    return obstruct(passage, STATUS_INVALID, "session_not_found",
                    "the session \"%s\" was not opened, since this session.open was refused while "
                    "a copy of it was on its way; send it again",
                    passage->job->session);
}

static bool find_room(struct passage *passage)
{
    struct pipeline *pipeline = passage->pipeline;
    char host[WORKER_NAME_SIZE] = "";
    if (sessions_have_room(pipeline->runner.sessions))
        return check_not_refused(passage);
    /* The offer first, or two workers that have just begun to stop would each pass to the other. */
    if (pipeline->db && !(sessions_offer(pipeline->runner.sessions, passage->err) &&
                          directory_find_host(pipeline->db, passage->result.worker,
                                              passage->config->queue.prefix, host, passage->err)))
        return passage_defer(passage, VERDICT_NO_DATABASE);
    return *host ? forward(passage, host)
                 : obstruct(passage, STATUS_REJECTED, "too_many_sessions",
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

static bool serve_here(struct passage *passage)
{
    struct job *job = &passage->ticket->job;
    if (!stays_with_its_session(passage, passage->session->run))
        return report_replaced(passage);
    passage->session_run = passage->session->run;
    job_inherit_context(job, passage->session->user_id, passage->session->agent_id);
    if (job->op != OP_OPEN)
        inherit(job, passage->session);
    if (!passage->obstacle.error_code)
        replay_check_step(passage);
    is_in_doubt(passage);
    return true;
}

static bool look_elsewhere(struct passage *passage, struct session_key key)
{
    struct db_pool *db = passage->pipeline->db;
    struct whereabouts found = {0};
    if (db && !directory_find(db, key, &found, passage->err))
        return passage_defer(passage, VERDICT_NO_DATABASE);
    if (found.state == SESSION_OPEN && strcmp(found.worker, passage->result.worker) != 0)
        return stays_with_its_session(passage, found.opened_run) ? forward(passage, found.worker)
                                                                 : report_replaced(passage);
    return passage->job->op == OP_OPEN ? find_room(passage) : report_gone(passage, found.state);
}

/* While its packages are installed, a session exists although it has yet to open. */
static bool is_opening_cancelled(const struct passage *passage)
{
    return passage->job->op == OP_OPEN && passage->ticket->kept_run &&
           !passage->session->complete && fd_wait_readable(passage->ticket->cancel_fd, 0);
}

static bool find_afresh(struct passage *passage)
{
    struct session_table *sessions = passage->pipeline->runner.sessions;
    struct session_key key = {passage->job->tenant, passage->job->session};
    bool busy = false;
    passage->session = sessions_acquire(sessions, key, &busy);
    if (busy)
        return wait_or_give_up(passage, VERDICT_WAIT);
    if (passage->session && is_opening_cancelled(passage)) {
        sessions_end(sessions, passage->session, SESSION_UNKNOWN);
        passage->session = NULL;
        return true;
    }
    if (passage->session && !sessions_confirm(sessions, &passage->session, passage->err))
        return passage_defer(passage, VERDICT_NO_DATABASE);
    return passage->session ? serve_here(passage) : look_elsewhere(passage, key);
}

static bool lacks_kernel(struct passage *passage)
{
    const struct language *language = passage->job->language;
    if (!language || language->kernel.count)
        return false;
    return obstruct(passage, STATUS_INVALID, "invalid_job",
                    "language: %s has no sessions; send it as a job", language->name);
}

bool step_find_session(struct passage *passage)
{
    char *peer = passage->ticket->peer;
    bool peer_serves = false;
    if (!passage->job->session || lacks_kernel(passage))
        return true;
    /* The step itself may end the session, so the peer's answer counts, and not the directory. */
    if (*peer && !directory_host_serves(passage->pipeline->db, peer, &peer_serves, passage->err))
        return passage_defer(passage, VERDICT_NO_DATABASE);
    if (peer_serves)
        return wait_or_give_up(passage, VERDICT_FORWARD);
    *peer = '\0';
    return find_afresh(passage);
}
