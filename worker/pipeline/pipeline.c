/* Puts the stages in order: run_job is a job's life, and run_step that of a session's step. */
#include "pipeline/pipeline.h"

#include "common/clock.h"
#include "common/log.h"
#include "pipeline/admission.h"
#include "pipeline/alert.h"
#include "pipeline/checker_stages.h"
#include "pipeline/claim_and_record.h"
#include "pipeline/file_steps.h"
#include "pipeline/grants.h"
#include "pipeline/input_blobs.h"
#include "pipeline/inspection.h"
#include "pipeline/interpreter_steps.h"
#include "pipeline/job_stages.h"
#include "pipeline/live_run.h"
#include "pipeline/output_blobs.h"
#include "pipeline/packages.h"
#include "pipeline/plan.h"
#include "pipeline/process_steps.h"
#include "pipeline/replay_check.h"
#include "pipeline/replay_pins.h"
#include "pipeline/sandbox_failure.h"
#include "pipeline/session_open.h"
#include "pipeline/session_pause.h"
#include "pipeline/session_restore.h"
#include "pipeline/session_routing.h"
#include "pipeline/session_snapshot.h"
#include "pipeline/session_steps.h"
#include "pipeline/session_wake.h"
#include "pipeline/step_end.h"

/* What a plain job holds until its attempt ends. */
struct job_resources {
    struct sandbox_spec spec;
    struct cache_entry packages;
    struct secrets secrets;
    struct lease lease;
    struct checker checker;
};

/* The same for a session's step. Only one that opens a session has the rest. */
struct step_resources {
    struct session *session; /* Acquired, or NULL. */
    struct session_location paused;
    struct memory_charge charge;
    struct sandbox_spec spec;
    struct secrets secrets;
};

static bool check_request(const struct attempt *attempt, struct delivery *delivery,
                          struct outcome *outcome)
{
    return admission_check_tenant(attempt->job, outcome) &&
           replay_find_original(attempt, &delivery->original, &delivery->job.arena, outcome) &&
           admission_check_format(&delivery->decode_error, outcome);
}

static bool take_slot(const struct slot_calls *slot, struct outcome *outcome)
{
    return !slot->take || slot->take(slot->context) || outcome_suspend(outcome, NEXT_RETRY);
}

static void run_job(const struct attempt *attempt, struct delivery *delivery,
                    struct job_resources *held, struct outcome *outcome)
{
    struct job_packages *packages = &delivery->packages;
    struct findings *findings = &delivery->inspection.findings;

    if (!check_request(attempt, delivery, outcome))
        return;
    admission_check_code(attempt->job, &outcome->deferred_refusal);
    if (!plan_sandbox(attempt, &delivery->job, &delivery->original, &held->spec, outcome))
        return;
    if (!plan_checker(attempt, &held->checker.spec, outcome))
        return;
    if (!claim_job(attempt, 0, &delivery->row, &delivery->reply, outcome))
        return;
    if (!admission_check_start(delivery, clock_wall_ms(), outcome))
        return;
    if (!live_check_sender(attempt, outcome))
        return;
    if (!input_blobs_prepare(attempt, &held->spec, &delivery->blobs, outcome))
        return;
    if (!plan_checker_memory(attempt, &held->spec, &held->checker.spec, outcome))
        return;
    if (!take_slot(&delivery->slot, outcome))
        return;
    if (!packages_mount(attempt, packages, findings, &held->spec, &held->packages, outcome))
        return;
    if (!grants_fetch_secrets(attempt->job, attempt->config, &held->spec, &held->secrets, outcome))
        return;
    if (!prepare_checker(attempt, delivery, &held->spec, &held->lease, &held->checker, outcome))
        return;
    if (!prepare_sandbox(attempt, &held->spec, &held->lease, outcome))
        return;
    if (!inspect_job(attempt, &held->lease, &delivery->inspection, packages, outcome))
        return;
    if (packages->state == PACKAGES_WANTED) {
        /* It imports what this sandbox lacks, so it needs another. */
        lease_end(&held->lease);
        if (!packages_mount(attempt, packages, findings, &held->spec, &held->packages, outcome))
            return;
        if (!prepare_sandbox(attempt, &held->spec, &held->lease, outcome))
            return;
    }
    if (run_program(attempt, &held->secrets, &held->lease, &held->checker, outcome))
        packages_report_outage(packages, &outcome->result);
}

/* It may come here in several attempts, while its packages are installed. */
static void open_session(const struct attempt *attempt, struct delivery *delivery,
                         struct step_resources *held, struct outcome *outcome)
{
    struct restore *restore = delivery->restore;
    if (!step_check_open(attempt, held->session, outcome))
        return;
    if (restore && held->session && held->session->complete) {
        step_finish_open(attempt, true, &held->session, outcome);
        return;
    }
    if (restore && !restore_fetch(attempt, restore, outcome)) {
        if (held->session)
            step_finish_open(attempt, false, &held->session, outcome);
        return;
    }
    if (!held->session) {
        if (!step_charge_open(attempt, &held->charge, outcome))
            return;
        if (!grants_fetch_secrets(attempt->job, attempt->config, &held->spec, &held->secrets,
                                  outcome))
            return;
        if (!step_create_session(attempt, &held->spec, &held->secrets, &held->charge,
                                 &held->session, outcome))
            return;
    }
    bool ready =
        restore ? restore_fill(attempt, restore, held->session, outcome)
                : packages_add_to_session(attempt, &delivery->packages,
                                          &delivery->inspection.findings, held->session, outcome);
    step_finish_open(attempt, ready, &held->session, outcome);
}

static void run_turn(const struct attempt *attempt, struct delivery *delivery,
                     struct session *session, struct outcome *outcome)
{
    struct job_packages *packages = &delivery->packages;
    struct findings *findings = &delivery->inspection.findings;

    if (!interpreter_check_turn(attempt, session, outcome))
        return;
    if (!step_check_turn(attempt, &delivery->job, session, outcome))
        return;
    if (!packages_add_to_session(attempt, packages, findings, session, outcome))
        return;
    if (!step_charge_limit(attempt, session, outcome))
        return;
    struct interpreter *interpreter = interpreter_for_turn(attempt, session, outcome);
    if (!interpreter)
        return;
    if (!step_write_files(attempt, session, outcome))
        return;
    step_renew_inspection(attempt, session, &delivery->inspection);
    if (!inspect_turn(attempt, session, interpreter, &delivery->inspection, packages, outcome))
        return;
    if (packages->state == PACKAGES_WANTED &&
        !packages_add_to_session(attempt, packages, findings, session, outcome))
        return;
    step_run_code(attempt, session, interpreter, outcome);
}

static void serve_step(const struct attempt *attempt, struct delivery *delivery,
                       struct step_resources *held, struct outcome *outcome)
{
    const struct job *job = &delivery->job;
    if (!input_blobs_prepare(attempt, NULL, &delivery->blobs, outcome))
        return;
    if (!step_check_blobs_fit(attempt->job, held->session, outcome))
        return;
    if (!replay_pin_installs(attempt, held->session, outcome))
        return;
    step_begin(attempt, held->session, &held->spec, outcome);
    /* Also before the step, which may end the session. */
    packages_report_installs(attempt->job, held->session, &delivery->packages,
                             &delivery->inspection.findings);
    if (job->op == OP_OPEN)
        open_session(attempt, delivery, held, outcome);
    else if (job->op == OP_TURN)
        run_turn(attempt, delivery, held->session, outcome);
    else if (op_is_file_step(job->op))
        step_use_files(attempt, held->session, outcome);
    else if (job->op == OP_SNAPSHOT)
        step_snapshot(attempt, held->session, outcome);
    else if (op_is_process_step(job->op))
        process_step_run(attempt, delivery, held->session, outcome);
    else if (op_is_interpreter_step(job->op))
        interpreter_step_run(attempt, held->session, outcome);
    else if (job->op == OP_PAUSE)
        step_pause(attempt, &held->session, outcome);
    else
        step_close(attempt, &held->session, SESSION_UNKNOWN, outcome);
}

static bool plan_session(const struct attempt *attempt, struct delivery *delivery,
                         struct sandbox_spec *spec, struct outcome *outcome)
{
    if (delivery->restore)
        return restore_plan(attempt, delivery->restore, spec, outcome);
    return plan_sandbox(attempt, &delivery->job, &delivery->original, spec, outcome);
}

static void run_step(const struct attempt *attempt, struct delivery *delivery,
                     struct step_resources *held, struct outcome *outcome)
{
    struct job *job = &delivery->job;
    struct step_route route = {.job = job,
                               .original = &delivery->original,
                               .session_run = &delivery->session_run,
                               .peer = delivery->peer,
                               .session = &held->session,
                               .paused = &held->paused};

    if (!check_request(attempt, delivery, outcome)) {
        inherit_context_from_audit(attempt, job, outcome);
        return;
    }
    if (!restore_find_for_fork(attempt, delivery, outcome))
        return;
    if (!route_step(attempt, &route, outcome))
        return;
    bool is_paused = held->paused.state == SESSION_PAUSED;
    if (is_paused && op_needs_container(job->op) &&
        !wake_session(attempt, delivery, &held->paused, &held->session, outcome))
        return;
    if (is_paused && !op_needs_container(job->op) &&
        !replay_check_paused_step(attempt, held->paused.checkpoint_id, &delivery->original,
                                  outcome))
        return;
    admission_check_code(job, &outcome->deferred_refusal);
    if (!held->session || is_paused) {
        if (!is_paused && !plan_session(attempt, delivery, &held->spec, outcome))
            return;
        if (!inherit_context_from_audit(attempt, job, outcome))
            return;
    }
    int64_t session_run = held->session ? held->session->run : 0;
    if (!claim_job(attempt, session_run, &delivery->row, &delivery->reply, outcome))
        return;
    if (!admission_check_start(delivery, clock_wall_ms(), outcome))
        return;
    if (is_paused && held->session)
        step_while_waking(attempt, &held->session, outcome);
    else if (is_paused)
        step_while_paused(attempt, &held->paused, outcome);
    else
        serve_step(attempt, delivery, held, outcome);
}

/* The sandbox is returned before the result is recorded, so that it is reset meanwhile. */
static void attempt_job(const struct attempt *attempt, struct delivery *delivery,
                        struct outcome *outcome)
{
    struct job_resources held = {0};
    run_job(attempt, delivery, &held, outcome);
    live_prevent_restart(attempt, outcome);
    if (outcome->state == OUTCOME_SANDBOX_FAILED) {
        packages_discard_if_removed(attempt, &held.packages, outcome->err);
        bool starved = held.lease.starved || held.checker.lease.starved;
        sandbox_failure_handle(attempt, starved, &delivery->sandboxes_lost, outcome);
    }
    if (held.lease.in_doubt)
        delivery->must_run_cold = true;
    if (held.lease.compiler_needs_more)
        delivery->compiler_needs_more = true;
    if (held.checker.lease.compiler_needs_more)
        delivery->checker_compiler_needs_more = true;
    lease_end(&held.checker.lease);
    lease_end(&held.lease);
    cache_entry_free(&held.packages);
}

static void attempt_step(const struct attempt *attempt, struct delivery *delivery,
                         struct outcome *outcome)
{
    struct step_resources held = {0};
    run_step(attempt, delivery, &held, outcome);
    if (outcome->state == OUTCOME_SANDBOX_FAILED && !held.session)
        sandbox_failure_handle(attempt, false, &delivery->sandboxes_lost, outcome);
    if (outcome->state == OUTCOME_RESULT && delivery->row.state != ROW_UNCLAIMED)
        packages_report_installs(attempt->job, held.session, &delivery->packages,
                                 &delivery->inspection.findings);
    step_end(attempt, delivery, held.session, outcome);
    if (held.charge.mb)
        pool_lower_charge(attempt->services->pool, &held.charge, 0);
}

enum next_action pipeline_advance(struct pipeline *pipeline, struct delivery *delivery,
                                  struct error *err)
{
    struct stage_timer timer = {.stats = &pipeline->stats, .began_us = clock_us()};
    const struct attempt attempt = {
        .services = &pipeline->services,
        .config = pipeline->services.config,
        .db = pipeline->db,
        .worker = pipeline->services.host.owner.worker,
        .delivery = delivery,
        .job = &delivery->job,
        .stats = &pipeline->stats,
        .timer = &timer,
        .live = &delivery->live,
        .abandoning = &pipeline->abandoning,
    };
    if (!delivery->decoded) {
        delivery_decode(delivery, attempt.config);
        stage_timer_end(&timer, STAGE_DECODE);
    }
    log_set_id(delivery->job.id);
    delivery_end_sleep(delivery);

    struct outcome outcome = outcome_create(delivery, attempt.worker, err);
    if (delivery->job.session)
        attempt_step(&attempt, delivery, &outcome);
    else
        attempt_job(&attempt, delivery, &outcome);
    if (delivery->slot.leave)
        delivery->slot.leave(delivery->slot.context);
    if (outcome.state != OUTCOME_SUSPENDED)
        delivery_release_blobs(delivery);
    outcome_complete(&outcome, delivery);
    output_blobs_store(&attempt, &outcome);
    if (record_outcome(&attempt, &delivery->row, &delivery->reply, &outcome)) {
        step_note_recorded(&attempt, &outcome);
        alert_encode(&attempt, &outcome.result, delivery->alert_key, &delivery->alert);
    }

    enum next_action next = outcome.next;
    outcome_free(&outcome);
    log_set_id(NULL);
    return next;
}
