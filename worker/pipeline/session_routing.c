/* Finds where a session's step belongs: here, with another worker, or nowhere. */
#include <string.h>

#include "common/clock.h"
#include "pipeline/passage.h"

/* After the claim, so that a step that has run gets its stored result whatever has happened since.
 */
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

static bool forward(struct passage *passage, const char *worker)
{
    text_format(passage->ticket->peer, sizeof passage->ticket->peer, "%s", worker);
    return is_in_doubt(passage) || wait_or_give_up(passage, VERDICT_FORWARD);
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

static bool find_room(struct passage *passage)
{
    struct pipeline *pipeline = passage->pipeline;
    char host[WORKER_NAME_SIZE] = "";
    if (sessions_have_room(pipeline->runner.sessions))
        return true;
    if (pipeline->db && !directory_find_host(pipeline->db, passage->result.worker,
                                             passage->config->queue.prefix, host, passage->err))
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

bool step_find_session(struct passage *passage)
{
    struct pipeline *pipeline = passage->pipeline;
    struct job *job = &passage->ticket->job;
    struct session_key key = {job->tenant, job->session};
    if (!job->session)
        return true;
    bool busy = false;
    passage->session = sessions_acquire(pipeline->runner.sessions, key, &busy);
    if (busy)
        return wait_or_give_up(passage, VERDICT_WAIT);
    if (passage->session) {
        passage->session_run = passage->session->run;
        if (job->op != OP_OPEN)
            inherit(job, passage->session);
        is_in_doubt(passage);
        return true;
    }
    struct whereabouts found = {0};
    if (pipeline->db && !directory_find(pipeline->db, key, &found, passage->err))
        return passage_defer(passage, VERDICT_NO_DATABASE);
    if (found.state == SESSION_OPEN && strcmp(found.worker, passage->result.worker) != 0)
        return forward(passage, found.worker);
    return job->op == OP_OPEN ? find_room(passage) : report_gone(passage, found.state);
}
