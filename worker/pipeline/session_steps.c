/* Carries out a step of a session that this worker holds, or is to open. */
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "pipeline/attempt.h"
#include "policy/prescan.h"

static void end_session(struct passage *passage, enum session_state how)
{
    sessions_end(passage->pipeline->runner.sessions, passage->session, how);
    passage->session = NULL;
}

static bool succeed(struct passage *passage)
{
    passage->result.execution.ran = true;
    return true;
}

/* `ok` says whether the sandbox lived through the step. */
static bool conclude(struct passage *passage, bool ok, struct execution *execution)
{
    if (!ok)
        return passage_lose_sandbox(passage);
    if (execution->status == STATUS_INVALID)
        return passage_refuse(passage, STATUS_INVALID,
                              passage->job->op == OP_TURN ? "turn_refused" : "file_refused", "%s",
                              buf_text(&execution->streams[STREAM_STDERR].head));
    result_adopt(&passage->result, execution, passage->job);
    return true;
}

static bool write_files(struct passage *passage)
{
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    if (passage->job->file_count == 0)
        return true;
    passage->session->needs_watching |= sources_include_files(passage->job);
    bool ok = session_write(passage->session, passage->job, &execution, passage->err);
    return (ok && execution.status == STATUS_OK) || conclude(passage, ok, &execution);
}

static bool read_files(struct passage *passage)
{
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    bool ok = session_read(passage->session, passage->job, config_max_message(passage->config),
                           &execution, passage->err);
    return conclude(passage, ok, &execution);
}

static bool enter_in_directory(struct passage *passage)
{
    const struct config *config = passage->config;
    struct db_pool *db = passage->pipeline->db;
    struct session *session = passage->session;
    uint32_t most = access_find_tenant(config, session->key.tenant)->max_sessions
                        ?: config->sessions.max_per_tenant;
    if (!db ||
        directory_open(db, session->key, passage->result.worker, session->run, most, passage->err))
        return true;
    if (passage->err->code == ERR_TOO_LARGE)
        return passage_refuse(passage, STATUS_REJECTED, "too_many_sessions", "%s",
                              passage->err->message);
    return passage_defer(passage,
                         passage->err->code == ERR_CONFLICT ? VERDICT_RETRY : VERDICT_NO_DATABASE);
}

static bool create_session(struct passage *passage)
{
    const struct runner *runner = &passage->pipeline->runner;
    const struct job *job = passage->job;
    struct session *session =
        session_create(job, &passage->spec, passage->secrets.variables, passage->secrets.values);
    session->run = passage->run;
    session->replayed_run = passage->ticket->original.session_run;
    openings_describe(passage);
    session->access =
        (struct span){arena_copy(&session->arena, buf_span(&passage->access)), passage->access.len};
    if (job->network == NETWORK_ALLOW_LIST)
        session->gate = gate_create(job->hosts, passage->config->access.private_addresses);
    if (!sessions_add(runner->sessions, session)) {
        session_destroy(session, &runner->engine);
        return passage_defer(passage, VERDICT_RETRY);
    }
    passage->session = session;
    bool entered = enter_in_directory(passage);
    if (entered && session_start(session, &runner->engine, passage->err))
        return true;
    end_session(passage, SESSION_UNKNOWN);
    return entered && passage_lose_sandbox(passage);
}

static bool check_policy(struct passage *passage)
{
    return passage->policy != POLICY_RESTRICTED ||
           passage_refuse(passage, STATUS_REJECTED, "policy_violation",
                          "the policy `restricted` has no sessions; send the code as a job");
}

/* It may pass here several times, while its packages are installed. */
static bool open_session(struct passage *passage)
{
    const struct job *job = passage->job;
    if (passage->session && strcmp(passage->session->fingerprint, job->fingerprint) != 0)
        return passage_refuse(passage, STATUS_INVALID, "session_conflict",
                              "the session \"%s\" is open with other settings; close it, or choose "
                              "another name",
                              job->session);
    if (!passage->session &&
        !(check_policy(passage) && step_fetch_secrets(passage) && create_session(passage)))
        return false;
    bool is_new = !passage->session->complete;
    if (step_provide_packages(passage) && (!is_new || write_files(passage))) {
        passage->session->complete = true;
        return succeed(passage);
    }
    if (is_new && passage->session && passage->verdict == VERDICT_ANSWERED)
        end_session(passage, SESSION_UNKNOWN);
    return false;
}

static bool check_turn(struct passage *passage)
{
    const struct session *session = passage->session;
    const struct job *job = passage->job;
    if (job->language != session->language && job->language->inspector != INSPECTOR_BASH)
        return passage_refuse(passage, STATUS_INVALID, "invalid_job",
                              "language: the session runs %s, and bash; leave the field out",
                              session->language->name);
    if (!packages_normalise(session->language->installer, job->dependencies,
                            &passage->ticket->job.arena, passage->err))
        return passage_refuse(passage, STATUS_INVALID, "invalid_job", "dependencies: %s",
                              passage->err->message);
    if (passage->run && session_has_run_turn(session, job->id))
        return passage_refuse(
            passage, STATUS_SYSTEM_ERROR, "turn_in_doubt",
            "the turn has run, and its result is lost; look at the session's state "
            "before you send it with a new id");
    return check_policy(passage);
}

/* It stays a `timeout`, which binds the id, since a turn that has begun may not run again. */
static void blame_delivery_timeout(struct passage *passage)
{
    result_fail(&passage->result, STATUS_TIMEOUT, status_name(STATUS_TIMEOUT),
                "the turn was stopped at worker.delivery_timeout_s (%u) from its delivery; split "
                "the work into shorter turns, or have the operator raise that setting",
                passage->config->worker.delivery_timeout_s);
}

static bool run_turn(struct passage *passage)
{
    const struct job *job = passage->job;
    struct session *session = passage->session;
    uint32_t left_ms = (uint32_t)MAX(clock_left_ms(passage->ticket->deadline_ms), 1);
    /* A turn counts among those that compute, but does not wait for them. */
    struct cpu_claim cpu = {.queue = passage->pipeline->runner.cpu_queue};
    cpu_claim_begin(&cpu, session->spec.cpus, clock_ms());
    cpu_claim_wait(&cpu, sandbox_host_cpus(session->box), -1, 0);
    struct run_order order = {
        .deadline_ms = passage->ticket->deadline_ms,
        .cpu = &cpu,
        .timeout_ms = MIN(job->limits.timeout_ms, left_ms),
        .cancel_fd = passage->ticket->cancel_fd,
        .stdin_bytes = job->stdin_bytes,
        .file_bytes = config_max_message(passage->config),
        .options = inspection_run_options(passage),
        .live = passage_begin_stream(passage),
    };
    AUTO_EXECUTION struct execution execution = execution_create(job->limits.output_bytes);
    bool ok = session_run_turn(session, job, &order, &execution, passage->err);
    cpu_claim_end(&cpu);
    if (ok && execution.status != STATUS_INVALID)
        session_note_turn(session, job->id);
    passage_end_stage(passage, STAGE_RUN);
    if (!conclude(passage, ok, &execution))
        return false;
    if (passage->result.status == STATUS_TIMEOUT && clock_left_ms(order.deadline_ms) == 0)
        blame_delivery_timeout(passage);
    else if (passage->result.execution.starved)
        result_fail_starved(&passage->result);
    return true;
}

static bool take_turn(struct passage *passage)
{
    bool ran = check_turn(passage) && step_provide_packages(passage) && write_files(passage) &&
               step_inspect(passage) && run_turn(passage);
    passage->result.execution.state_lost |= passage->ticket->state_lost;
    return ran;
}

bool step_serve_session(struct passage *passage)
{
    const struct session *session = passage->session;
    text_format(passage->result.image, sizeof passage->result.image, "%s",
                session ? session->spec.image.id : passage->spec.image.id);
    if (session) {
        passage->access.max = 2 * session->access.len + 64 * KIB;
        buf_add_span(&passage->access, session->access);
    }
    switch (passage->job->op) {
    case OP_OPEN:
        return open_session(passage);
    case OP_WRITE:
        return write_files(passage) && succeed(passage);
    case OP_READ:
    case OP_LIST:
        return read_files(passage);
    case OP_CLOSE:
        end_session(passage, SESSION_UNKNOWN);
        return succeed(passage);
    default:
        return take_turn(passage);
    }
}
