#include "pipeline/session_open.h"

#include <string.h>

#include "common/clock.h"
#include "db/paused_sessions.h"
#include "pipeline/admission.h"
#include "pipeline/restore.h"
#include "pipeline/session_steps.h"
#include "session/charges.h"
#include "session/installs.h"

static void end_session(const struct attempt *attempt, struct session **session,
                        enum session_state how)
{
    session_registry_end(attempt->services->sessions, *session, how);
    *session = NULL;
}

/* A step that runs no program is answered as one that exited with 0. */
static void report_success(struct outcome *outcome)
{
    outcome->result.execution.ran = true;
}

bool step_check_same_settings(const struct job *open, const char *fingerprint,
                              struct outcome *outcome)
{
    if (strcmp(fingerprint, open->fingerprint) != 0)
        return outcome_fail(outcome, STATUS_INVALID, "session_conflict",
                            "the session \"%s\" is open with other settings; close it, or choose "
                            "another name",
                            open->session);
    return true;
}

bool step_check_open(const struct attempt *attempt, const struct session *existing,
                     struct outcome *outcome)
{
    if (!existing)
        return step_check_not_restricted(attempt, outcome);
    return step_check_same_settings(attempt->job, existing->fingerprint, outcome);
}

static bool add_row(const struct attempt *attempt, const struct session *session, struct error *err)
{
    const struct config *config = attempt->config;
    uint32_t most = access_find_tenant(config, session->key.tenant)->max_sessions
                        ?: config->sessions.max_per_tenant;
    struct new_session row = {
        .key = session->key,
        .worker = attempt->worker,
        .fingerprint = session->fingerprint,
        .run = session->run,
        .limit_mb = session_limit_mb(session),
        .idle_timeout_s = session->idle_timeout_s,
        .max_age_s = config->sessions.max_age_s,
    };
    return session_owners_open(attempt->db, &row, most, err);
}

static bool take_row(const struct attempt *attempt, struct session *session, struct error *err)
{
    int64_t left_ms = 0;
    if (!paused_session_wake(attempt->db, session->key, session->run, session->history.restored_id,
                             attempt->worker, &left_ms, err))
        return false;
    session->has_taken_row = true;
    session->opened_ms = clock_ms() + left_ms - (int64_t)attempt->config->sessions.max_age_s * 1000;
    return true;
}

static bool record_owner(const struct attempt *attempt, struct session *session,
                         struct outcome *outcome)
{
    struct error *err = outcome->err;
    if (!attempt->db ||
        (session->is_waking ? take_row(attempt, session, err) : add_row(attempt, session, err)))
        return true;
    if (err->code == ERR_TOO_LARGE)
        return outcome_fail(outcome, STATUS_REJECTED, "too_many_sessions", "%s", err->message);
    return outcome_postpone(outcome, err->code == ERR_CONFLICT ? NEXT_RETRY : NEXT_AWAIT_DATABASE);
}

static struct session *describe_session(const struct attempt *attempt,
                                        const struct sandbox_spec *spec,
                                        const struct secrets *secrets, struct span access)
{
    const struct job *job = attempt->job;
    struct session *session = session_create(job, spec, secrets->variables, secrets->values);
    session->is_enforced = admission_policy(job, attempt->config) >= POLICY_ENFORCE;
    session->run = attempt->delivery->row.run;
    session->replayed_run = attempt->delivery->original.session_run;
    session->access = (struct span){.data = arena_copy(&session->arena, access), .len = access.len};
    if (job->network == NETWORK_ALLOW_LIST)
        session->proxy = egress_proxy_create(job->hosts, attempt->config->access.private_addresses);
    if (attempt->delivery->restore)
        restore_describe_session(attempt->delivery->restore, session);
    else
        open_request_keep(attempt->delivery->message, &session->history.request);
    return session;
}

bool step_charge_open(const struct attempt *attempt, struct memory_charge *charge,
                      struct outcome *outcome)
{
    const struct services *services = attempt->services;
    enum room room = session_registry_room_for(services->sessions, attempt->job->tenant,
                                               session_limit_for(attempt->job), outcome->err);
    /* It had room when it was routed, and another worker may have some now. */
    if (room == ROOM_NONE)
        return outcome_suspend(outcome, NEXT_RETRY);
    *charge = (struct memory_charge){.for_session = true};
    if (room == ROOM_FREE &&
        pool_try_charge(services->pool, charge, session_limit_for(attempt->job)))
        return true;
    return step_wait_for_memory(attempt, outcome);
}

bool step_create_session(const struct attempt *attempt, const struct sandbox_spec *spec,
                         const struct secrets *secrets, struct memory_charge *charge,
                         struct session **session, struct outcome *outcome)
{
    const struct services *services = attempt->services;
    struct session *created = describe_session(attempt, spec, secrets, buf_span(&outcome->access));
    if (!session_registry_add(services->sessions, created, charge)) {
        session_destroy(created, &services->host);
        return outcome_postpone(outcome, NEXT_RETRY);
    }
    created->confirmed_ms = clock_ms(); /* So its first turn need not ask the database again. */
    if (!record_owner(attempt, created, outcome)) {
        end_session(attempt, &created, SESSION_UNKNOWN);
        return false;
    }
    const struct restore *restore = attempt->delivery->restore;
    struct session_needs needs = restore ? restore_needs(restore) : (struct session_needs){0};
    if (!spares_take(services->spares, created, needs) &&
        !session_start(created, &services->host, outcome->err)) {
        end_session(attempt, &created, SESSION_UNKNOWN);
        return outcome_sandbox_failed(outcome);
    }
    if (restore && !restore->is_wake)
        spares_expect_fork(services->spares, created, needs);
    created->installs = session_installs_start(created, services->cache, attempt->config);
    *session = created;
    return true;
}

void step_finish_open(const struct attempt *attempt, bool has_packages, struct session **session,
                      struct outcome *outcome)
{
    bool is_new = !(*session)->complete;
    if (has_packages && (!is_new || step_write_files(attempt, *session, outcome))) {
        if (is_new) {
            outcome->result.execution.usage.cpu_us = session_take_cpu_us(*session);
            session_registry_complete(attempt->services->sessions, *session);
        }
        report_success(outcome);
    } else if (is_new && outcome->state == OUTCOME_RESULT) {
        end_session(attempt, session, SESSION_UNKNOWN);
    }
}

void step_close(const struct attempt *attempt, struct session **session, enum session_state how,
                struct outcome *outcome)
{
    session_refresh_usage(*session);
    outcome->result.execution.usage.cpu_us = session_take_cpu_us(*session);
    /* Those that its processes reached since the last step. */
    if ((*session)->proxy && outcome->access.len) {
        egress_proxy_close((*session)->proxy);
        egress_proxy_take_hosts((*session)->proxy, &outcome->access);
    }
    end_session(attempt, session, how);
    report_success(outcome);
}
