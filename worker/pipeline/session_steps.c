#include "pipeline/session_steps.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "guest/file_errors.h"
#include "guest/layout.h"
#include "pipeline/admission.h"
#include "pipeline/claim_and_record.h"
#include "pipeline/inspection.h"
#include "pipeline/packages.h"
#include "policy/prescan.h"
#include "session/charges.h"
#include "session/installs.h"
#include "session/packages.h"
#include "session/pause.h"

bool step_adopt_execution(const struct attempt *attempt, struct execution *execution,
                          struct outcome *outcome)
{
    if (execution->status == STATUS_INVALID)
        return outcome_fail(outcome, STATUS_INVALID,
                            attempt->job->op == OP_TURN ? "turn_refused" : "file_refused", "%s",
                            buf_text(&execution->streams[STREAM_STDERR].head));
    result_adopt(&outcome->result, execution, attempt->job);
    return true;
}

void step_begin(const struct attempt *attempt, struct session *session,
                const struct sandbox_spec *planned, struct outcome *outcome)
{
    const struct job *job = attempt->job;
    const struct sandbox_spec *spec = session ? &session->spec : planned;
    outcome_set_image(outcome, spec->image.id, job->op == OP_OPEN ? spec->image.fingerprint : NULL);
    if (job->op == OP_OPEN || (job->op == OP_TURN && session && job->language == session->language))
        outcome_set_version(outcome, spec->version);
    if (!session)
        return;
    history_note_run(&session->history, attempt->delivery->row.run);
    outcome->access.max = 2 * session->access.len + EGRESS_HOSTS_BYTES;
    buf_add_span(&outcome->access, session->access);
}

bool step_check_not_restricted(const struct attempt *attempt, struct outcome *outcome)
{
    if (admission_policy(attempt->job, attempt->config) == POLICY_RESTRICTED)
        return outcome_fail(outcome, STATUS_REJECTED, "policy_violation",
                            "the policy `restricted` has no sessions; send the code as a job");
    return true;
}

bool step_wait_for_memory(const struct attempt *attempt, struct outcome *outcome)
{
    if (delivery_is_overdue(attempt->delivery))
        return outcome_fail(outcome, STATUS_SYSTEM_ERROR, "delivery_timeout",
                            "other work kept the worker's memory full for "
                            "worker.delivery_timeout_s, so the step did not run; send it again, "
                            "or raise pool.memory_mb");
    return outcome_suspend(outcome, NEXT_WAIT);
}

bool step_check_room(const struct attempt *attempt, struct session *session, enum room room,
                     const struct error *why, struct outcome *outcome)
{
    if (room == ROOM_NONE) {
        struct room_need need = {.tenant = session->key.tenant,
                                 .limit_mb = session_limit_mb(session)};
        room = session_pause_for_room(attempt->services->sessions, &need, session);
        if (room == ROOM_FREE)
            return outcome_suspend(outcome, NEXT_RETRY);
    }
    /* Only a close would help, and waiting steps could keep that from being delivered. */
    if (room == ROOM_NONE)
        return outcome_fail(outcome, STATUS_REJECTED, "session_memory_full",
                            "%s. The step did not run, and the session is intact", why->message);
    return room == ROOM_FREE || step_wait_for_memory(attempt, outcome);
}

bool step_charge_limit(const struct attempt *attempt, struct session *session,
                       struct outcome *outcome)
{
    struct error why = {0};
    enum room room = session_registry_charge_limit(attempt->services->sessions, session, &why);
    return step_check_room(attempt, session, room, &why, outcome);
}

bool step_check_turn(const struct attempt *attempt, struct job *turn, struct session *session,
                     struct outcome *outcome)
{
    if (turn->dependencies.count && !session_installs_for(session, turn->language))
        return outcome_fail(
            outcome, STATUS_INVALID, "invalid_job",
            "dependencies: this session installs no packages for %s; " PACKAGES_OF_OTHERS_ADVICE,
            turn->language->name);
    const struct installer *installer = turn->language->installer ?: session->language->installer;
    if (!packages_normalise(installer, turn->dependencies, &turn->arena, outcome->err))
        return outcome_fail(outcome, STATUS_INVALID, "invalid_job", "dependencies: %s",
                            outcome->err->message);
    if (attempt->delivery->row.state == ROW_CLAIMED && session_has_run_turn(session, turn->id))
        return outcome_fail(outcome, STATUS_SYSTEM_ERROR, "turn_in_doubt",
                            "the turn has run, and its result is lost; look at the session's state "
                            "before you send it with a new id");
    return step_check_not_restricted(attempt, outcome);
}

bool step_check_blobs_fit(const struct job *step, struct session *session, struct outcome *outcome)
{
    /* init checks each file of a write, since that may go to a volume, or beside a turn. */
    if (!step->blobs || op_is_side_step(step->op))
        return true;
    uint64_t bytes = content_size(step->stdin_bytes);
    if (step->stdin_bytes.blob && bytes > REPORT_MB * MIB)
        return outcome_fail(outcome, STATUS_INVALID, "too_large",
                            "a turn's stdin may have %d MiB; give the blob as a file", REPORT_MB);
    for (size_t i = 0; i < step->file_count; i++)
        bytes += content_size(step->files[i].content);
    uint64_t free_mb = step->limits.memory_mb - MIN(step->limits.memory_mb, SESSION_MARGIN_MB);
    if (session) {
        session_refresh_usage(session);
        free_mb = session_limit_mb(session) - session_held_mb(session);
    }
    if (howmany(bytes, MIB) < free_mb)
        return true;
    return outcome_fail(outcome, STATUS_INVALID, "too_large",
                        "the step's files and stdin take %" PRIu64
                        " MB, and the session has %" PRIu64
                        " MB of memory free; free some, or open one with a higher "
                        "limits.memory_mb. The step did not run",
                        howmany(bytes, MIB), free_mb);
}

static bool is_enforced(const struct attempt *attempt, const struct session *session)
{
    return MAX(admission_policy(attempt->job, attempt->config), session->policy) >= POLICY_ENFORCE;
}

bool step_enforces_files(const struct attempt *attempt, const struct session *session)
{
    enum inspector inspector = attempt->job->language->inspector;
    return (inspector == INSPECTOR_PYTHON || inspector == INSPECTOR_NODE) &&
           is_enforced(attempt, session);
}

/* Whatever the step's language is, since a later turn in another could load the files. */
struct file_request step_file_request(const struct attempt *attempt, const struct session *session)
{
    return (struct file_request){.job = attempt->job,
                                 .config = attempt->config,
                                 .only_in_work = is_enforced(attempt, session)};
}

void step_note_files(const struct attempt *attempt, struct session *session)
{
    struct job in_own_language = *attempt->job;
    in_own_language.language = session->language;
    if (attempt->job->op == OP_MOVE || prescan_has_source_files(&in_own_language))
        session->needs_inspection = true;
    session->files_are_inspected = false;
    session_note_change(session);
}

bool step_adopt_files(const struct attempt *attempt, struct execution *execution,
                      struct outcome *outcome)
{
    if (step_adopt_execution(attempt, execution, outcome))
        return true;
    outcome->result.error_reason = file_error_reason(execution->exit_code);
    return false;
}

bool step_write_files(const struct attempt *attempt, struct session *session,
                      struct outcome *outcome)
{
    if (attempt->job->file_count == 0)
        return true;
    if (!step_charge_limit(attempt, session, outcome))
        return false;
    step_note_files(attempt, session);
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    struct file_request request = step_file_request(attempt, session);
    if (!session_write_files(session, &request, &execution, outcome->err))
        return outcome_sandbox_failed(outcome);
    return execution.status == STATUS_OK || step_adopt_files(attempt, &execution, outcome);
}

static bool run_in_kernel(const struct attempt *attempt, struct session *session,
                          const struct interpreter *interpreter, struct execution *execution,
                          struct outcome *outcome)
{
    const struct delivery *delivery = attempt->delivery;
    const struct job *job = attempt->job;
    uint32_t left_ms = (uint32_t)MAX(clock_left_ms(delivery->deadline_ms), 1);
    /* A turn counts among those that compute, but does not wait for them. */
    struct cpu_reservation cpu = {.queue = attempt->services->cpu_queue};
    cpu_reservation_begin(&cpu, session->spec.cpus, clock_ms());
    cpu_reservation_wait(&cpu, sandbox_host_cpus(session->box), -1, 0);
    struct live_output live = {0};
    struct run_options options = {
        .deadline_ms = delivery->deadline_ms,
        .cpu = &cpu,
        .timeout_ms = MIN(job->limits.timeout_ms, left_ms),
        .cpu_ms = job->limits.cpu_ms,
        .install_wait_ms = attempt->config->dependencies.timeout_ms,
        .cancel_fd = delivery->cancel_fd,
        .stdin_bytes = job->stdin_bytes,
        .file_bytes = config_max_message(attempt->config),
        .spool = spool_limits_for(job, attempt->config),
        .options = launcher_options(attempt, session_has_packages_for(session, job->language),
                                    &outcome->arena),
        .live = attempt_begin_stream(attempt, &live),
    };
    session_note_change(session);
    struct turn_installs installs = {
        .is_running = true,
        .forbids = !job->auto_dependencies,
        .index_is_down = delivery->packages.index_outage.code != ERR_NONE,
    };
    session_installs_set_turn(session->installs, installs);
    session->running_turn =
        step_enforces_files(attempt, session) ? TURN_RUNNING_ENFORCED : TURN_RUNNING;
    bool ok = session_run_turn(session, interpreter, job, &options, execution, outcome->err);
    session->running_turn = TURN_NONE;
    if (execution->files || execution->files_cut || job->names_outputs)
        session->files_are_inspected = false;
    session_installs_set_turn(session->installs, (struct turn_installs){0});
    cpu_reservation_end(&cpu);
    attempt_end_stream(options.live);
    stage_timer_end(attempt->timer, STAGE_RUN);
    return ok;
}

/* It stays a `timeout`, which is stored for its id, since a turn that began may not run again. */
static void report_delivery_timeout(const struct config *config, struct result *result)
{
    result_fail(result, STATUS_TIMEOUT, status_name(STATUS_TIMEOUT),
                "the turn was stopped at worker.delivery_timeout_s (%u) from its delivery; split "
                "the work into shorter turns, or have the operator raise that setting",
                config->worker.delivery_timeout_s);
}

void step_run_code(const struct attempt *attempt, struct session *session,
                   struct interpreter *interpreter, struct outcome *outcome)
{
    if (!claim_begin_change(attempt, outcome))
        return;
    struct result *result = &outcome->result;
    AUTO_EXECUTION struct execution execution = execution_create(attempt->job->limits.output_bytes);
    if (!run_in_kernel(attempt, session, interpreter, &execution, outcome)) {
        outcome_sandbox_failed(outcome);
        return;
    }
    if (!step_adopt_execution(attempt, &execution, outcome))
        return;
    result->execution.usage.cpu_us = session_take_cpu_us(session);
    result->turn = interpreter->turns + 1;
    interpreters_set_turns(&session->interpreters, interpreter, result->turn);
    session_note_turn(session, attempt->job->id);
    if (result->status == STATUS_TIMEOUT && delivery_is_overdue(attempt->delivery))
        report_delivery_timeout(attempt->config, result);
    else if (result->status == STATUS_CANCELLED && *attempt->abandoning)
        result_fail(result, STATUS_TIMEOUT, status_name(STATUS_TIMEOUT),
                    TURN_STOPPED_WITH_WORKER
                    ", at worker.drain_timeout_s "
                    "or a second signal; look at the session's state, and go on from there");
    else if (result->execution.starved)
        result_fail_starved(result);
}

struct sandbox *step_open_call(const struct attempt *attempt, const struct session *session,
                               struct outcome *outcome)
{
    struct sandbox *call = sandbox_open_call(session->box);
    if (!call)
        result_fail(&outcome->result, STATUS_REJECTED, "too_many_steps",
                    "the session \"%s\" has %d steps under way; send this one again when one "
                    "has ended",
                    attempt->job->session, MAX_CALLS - 1);
    return call;
}
