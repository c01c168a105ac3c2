/* Carries out a step of a session that this worker holds, or is to open. */
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "pipeline/attempt.h"
#include "policy/prescan.h"

static void end_session(struct attempt *attempt, enum session_state how)
{
    sessions_end(attempt->pipeline->services.sessions, attempt->session, how);
    attempt->session = NULL;
}

static bool succeed(struct attempt *attempt)
{
    attempt->result.execution.ran = true;
    return true;
}

/* `ok` says whether the sandbox lived through the step. */
static bool conclude(struct attempt *attempt, bool ok, struct execution *execution)
{
    if (!ok)
        return attempt_lose_sandbox(attempt);
    if (execution->status == STATUS_INVALID)
        return attempt_refuse(attempt, STATUS_INVALID,
                              attempt->job->op == OP_TURN ? "turn_refused" : "file_refused", "%s",
                              buf_text(&execution->streams[STREAM_STDERR].head));
    result_adopt(&attempt->result, execution, attempt->job);
    return true;
}

static bool write_files(struct attempt *attempt)
{
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    if (attempt->job->file_count == 0)
        return true;
    attempt->session->needs_watching |= prescan_has_source_files(attempt->job);
    bool ok = session_write(attempt->session, attempt->job, &execution, attempt->err);
    return (ok && execution.status == STATUS_OK) || conclude(attempt, ok, &execution);
}

static bool read_files(struct attempt *attempt)
{
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    bool ok = session_read(attempt->session, attempt->job, config_max_message(attempt->config),
                           &execution, attempt->err);
    return conclude(attempt, ok, &execution);
}

static bool enter_in_directory(struct attempt *attempt)
{
    const struct config *config = attempt->config;
    struct db_pool *db = attempt->pipeline->db;
    struct session *session = attempt->session;
    uint32_t most = access_find_tenant(config, session->key.tenant)->max_sessions
                        ?: config->sessions.max_per_tenant;
    if (!db || session_owners_open(db, session->key, attempt->result.worker, session->run, most,
                                   attempt->err))
        return true;
    if (attempt->err->code == ERR_TOO_LARGE)
        return attempt_refuse(attempt, STATUS_REJECTED, "too_many_sessions", "%s",
                              attempt->err->message);
    return attempt_defer(attempt,
                         attempt->err->code == ERR_CONFLICT ? NEXT_RETRY : NEXT_AWAIT_DATABASE);
}

static bool create_session(struct attempt *attempt)
{
    const struct services *services = &attempt->pipeline->services;
    const struct job *job = attempt->job;
    struct session *session =
        session_create(job, &attempt->spec, attempt->secrets.variables, attempt->secrets.values);
    session->run = attempt->run;
    session->replayed_run = attempt->delivery->original.session_run;
    grants_describe(attempt);
    session->access =
        (struct span){arena_copy(&session->arena, buf_span(&attempt->access)), attempt->access.len};
    if (job->network == NETWORK_ALLOW_LIST)
        session->proxy = egress_proxy_create(job->hosts, attempt->config->access.private_addresses);
    if (!sessions_add(services->sessions, session)) {
        session_destroy(session, &services->host);
        return attempt_defer(attempt, NEXT_RETRY);
    }
    attempt->session = session;
    bool entered = enter_in_directory(attempt);
    if (entered && session_start(session, &services->host, attempt->err))
        return true;
    end_session(attempt, SESSION_UNKNOWN);
    return entered && attempt_lose_sandbox(attempt);
}

static bool check_policy(struct attempt *attempt)
{
    return attempt->policy != POLICY_RESTRICTED ||
           attempt_refuse(attempt, STATUS_REJECTED, "policy_violation",
                          "the policy `restricted` has no sessions; send the code as a job");
}

/* It may pass here several times, while its packages are installed. */
static bool open_session(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    if (attempt->session && strcmp(attempt->session->fingerprint, job->fingerprint) != 0)
        return attempt_refuse(attempt, STATUS_INVALID, "session_conflict",
                              "the session \"%s\" is open with other settings; close it, or choose "
                              "another name",
                              job->session);
    if (!attempt->session &&
        !(check_policy(attempt) && step_fetch_secrets(attempt) && create_session(attempt)))
        return false;
    bool is_new = !attempt->session->complete;
    if (step_provide_packages(attempt) && (!is_new || write_files(attempt))) {
        attempt->session->complete = true;
        return succeed(attempt);
    }
    if (is_new && attempt->session && attempt->next == NEXT_REPLY)
        end_session(attempt, SESSION_UNKNOWN);
    return false;
}

static bool check_turn(struct attempt *attempt)
{
    const struct session *session = attempt->session;
    const struct job *job = attempt->job;
    if (job->language != session->language && job->language->inspector != INSPECTOR_BASH)
        return attempt_refuse(attempt, STATUS_INVALID, "invalid_job",
                              "language: the session runs %s, and bash; leave the field out",
                              session->language->name);
    if (!packages_normalise(session->language->installer, job->dependencies,
                            &attempt->delivery->job.arena, attempt->err))
        return attempt_refuse(attempt, STATUS_INVALID, "invalid_job", "dependencies: %s",
                              attempt->err->message);
    if (attempt->run && session_has_run_turn(session, job->id))
        return attempt_refuse(
            attempt, STATUS_SYSTEM_ERROR, "turn_in_doubt",
            "the turn has run, and its result is lost; look at the session's state "
            "before you send it with a new id");
    return check_policy(attempt);
}

/* It stays a `timeout`, which binds the id, since a turn that has begun may not run again. */
static void blame_delivery_timeout(struct attempt *attempt)
{
    result_fail(&attempt->result, STATUS_TIMEOUT, status_name(STATUS_TIMEOUT),
                "the turn was stopped at worker.delivery_timeout_s (%u) from its delivery; split "
                "the work into shorter turns, or have the operator raise that setting",
                attempt->config->worker.delivery_timeout_s);
}

static bool run_turn(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct session *session = attempt->session;
    uint32_t left_ms = (uint32_t)MAX(clock_left_ms(attempt->delivery->deadline_ms), 1);
    /* A turn counts among those that compute, but does not wait for them. */
    struct cpu_claim cpu = {.queue = attempt->pipeline->services.cpu_queue};
    cpu_claim_begin(&cpu, session->spec.cpus, clock_ms());
    cpu_claim_wait(&cpu, sandbox_host_cpus(session->box), -1, 0);
    struct run_options options = {
        .deadline_ms = attempt->delivery->deadline_ms,
        .cpu = &cpu,
        .timeout_ms = MIN(job->limits.timeout_ms, left_ms),
        .cancel_fd = attempt->delivery->cancel_fd,
        .stdin_bytes = job->stdin_bytes,
        .file_bytes = config_max_message(attempt->config),
        .options = inspection_run_options(attempt),
        .live = attempt_begin_stream(attempt),
    };
    AUTO_EXECUTION struct execution execution = execution_create(job->limits.output_bytes);
    bool ok = session_run_turn(session, job, &options, &execution, attempt->err);
    cpu_claim_end(&cpu);
    if (ok && execution.status != STATUS_INVALID)
        session_note_turn(session, job->id);
    attempt_end_stage(attempt, STAGE_RUN);
    if (!conclude(attempt, ok, &execution))
        return false;
    if (attempt->result.status == STATUS_TIMEOUT && clock_left_ms(options.deadline_ms) == 0)
        blame_delivery_timeout(attempt);
    else if (attempt->result.execution.starved)
        result_fail_starved(&attempt->result);
    return true;
}

static bool take_turn(struct attempt *attempt)
{
    bool ran = check_turn(attempt) && step_provide_packages(attempt) && write_files(attempt) &&
               step_inspect(attempt) && run_turn(attempt);
    attempt->result.execution.state_lost |= attempt->delivery->state_lost;
    return ran;
}

bool step_serve_session(struct attempt *attempt)
{
    const struct session *session = attempt->session;
    text_format(attempt->result.image, sizeof attempt->result.image, "%s",
                session ? session->spec.image.id : attempt->spec.image.id);
    if (session) {
        attempt->access.max = 2 * session->access.len + 64 * KIB;
        buf_add_span(&attempt->access, session->access);
    }
    switch (attempt->job->op) {
    case OP_OPEN:
        return open_session(attempt);
    case OP_WRITE:
        return write_files(attempt) && succeed(attempt);
    case OP_READ:
    case OP_LIST:
        return read_files(attempt);
    case OP_CLOSE:
        end_session(attempt, SESSION_UNKNOWN);
        return succeed(attempt);
    default:
        return take_turn(attempt);
    }
}
