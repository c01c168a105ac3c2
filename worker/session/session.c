#include "session/session.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "job/path.h"
#include "sandbox/placeholders.h"
#include "sandbox/pool_memory.h"
#include "session/installs.h"
#include "session/packages.h"

enum { TURN_DIGEST_BYTES = 16, TURNS_REMEMBERED = 4096 };
enum { USAGE_TIMEOUT_MS = 2000 };

static void plan_container(struct session *session, const struct sandbox_spec *for_jobs)
{
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    text_format(session->container, sizeof session->container, SESSION_CONTAINER_PREFIX "%s", uuid);
    struct sandbox_spec *spec = &session->spec;
    *spec = *for_jobs;
    spec->session = true;
    spec->launcher = NULL;
    spec->threads += SECOND_KERNEL_PIDS;
    for (size_t i = 0; i < PACKAGE_SYNTAXES; i++)
        session->volumes[i].installer = spec->other_installers[i];
    /* A mount cannot be added later, so the volume is there from the start, under the same name. */
    if (session->language->installer) {
        session->volumes[session->language->installer->syntax].installer =
            session->language->installer;
        spec->packages.path = session->language->installer->mount;
        memcpy(spec->packages.volume, session->container, sizeof session->container);
    }
}

struct session *session_create(const struct job *job, const struct sandbox_spec *spec,
                               struct strings secret_variables, struct strings secret_values)
{
    struct session *session = must_alloc(sizeof *session);
    *session = (struct session){
        .language = job->language,
        .limits = job->limits,
        .policy = job->policy,
        .has_own_variables = job->env.count > 0,
        .auto_dependencies = job->auto_dependencies,
        .idle_timeout_s = job->idle_timeout_s,
        .turns.max = (size_t)TURNS_REMEMBERED * TURN_DIGEST_BYTES,
        .packages_mutex = PTHREAD_MUTEX_INITIALIZER,
        .processes.mutex = PTHREAD_MUTEX_INITIALIZER,
        .interpreters.mutex = PTHREAD_MUTEX_INITIALIZER,
        .turns_mutex = PTHREAD_MUTEX_INITIALIZER,
        .history.mutex = PTHREAD_MUTEX_INITIALIZER,
        .weight = SESSION_WEIGHT_AT_FIRST,
        .ending = wakeup_create(),
        .opened_ms = clock_ms(),
    };
    struct arena *arena = &session->arena;
    session->key.tenant = arena_copy(arena, span_of(job->tenant));
    session->key.name = arena_copy(arena, span_of(job->session));
    session->image_name = job->image ? arena_copy(arena, span_of(job->image)) : NULL;
    session->user_id = job->user_id ? arena_copy(arena, span_of(job->user_id)) : NULL;
    session->agent_id = job->agent_id ? arena_copy(arena, span_of(job->agent_id)) : NULL;
    memcpy(session->fingerprint, job->fingerprint, sizeof job->fingerprint);
    if (job->language->launcher)
        arena_append_copies(arena, &session->variables, job->language->launcher->env);
    placeholders_append_copies(arena, &session->variables, job->language->env, spec->memory_mb);
    arena_append_copies(arena, &session->variables, job->env);
    arena_append_copies(arena, &session->variables, secret_variables);
    arena_append_copies(arena, &session->secret_values, secret_values);
    interpreters_add(&session->interpreters,
                     (struct interpreter){.name = job->language->name, .language = job->language});
    plan_container(session, spec);
    session->allowed_mb = MIN(SESSION_MARGIN_MB + CONTAINER_OVERHEAD_MB, session_limit_mb(session));
    return session;
}

uint32_t session_limit_for(const struct job *job)
{
    const struct launcher *launcher = job->language->launcher;
    return job->limits.memory_mb + (launcher ? launcher->memory_mb : 0) + CONTAINER_OVERHEAD_MB;
}

uint32_t session_limit_mb(const struct session *session)
{
    return session->spec.memory_mb + session->spec.own_memory_mb + CONTAINER_OVERHEAD_MB;
}

uint32_t session_held_mb(const struct session *session)
{
    return (uint32_t)MIN(session->usage.held_mb + CONTAINER_OVERHEAD_MB, session_limit_mb(session));
}

/* Returns whether a report came by the deadline. */
static bool receive_usage(struct session *session, int64_t deadline_ms)
{
    struct frame frame;
    struct error err = {0};
    if (sandbox_receive(session->box, &frame, deadline_ms, NULL, 0, &err) != RECEIVE_FRAME)
        return false;
    if (frame.type == FRAME_USAGE &&
        frame_take_struct(&frame, &session->usage, sizeof session->usage))
        return true;
    error_format(&err, ERR_SYSTEM, "the container sent an unexpected frame");
    sandbox_mark_failed(session->box, &err);
    return false;
}

bool session_poll(struct session *session)
{
    enum { MOST_REPORTS = 64 };
    for (int i = 0; i < MOST_REPORTS; i++)
        if (!receive_usage(session, 0))
            break;
    if (session->usage.files_changed_ns != session->files_changed_ns) {
        session->files_changed_ns = session->usage.files_changed_ns;
        session->files_changed_ms =
            clock_ms() - (int64_t)MIN(session->usage.files_changed_ago_ms, INT32_MAX);
    }
    return !sandbox_has_failed(session->box);
}

bool session_has_secrets(const struct session *session)
{
    return session->secret_values.count > 0;
}

bool session_can_move(const struct session *session)
{
    return session->complete && !session_has_secrets(session) && !session->cannot_move;
}

void session_refresh_usage(struct session *session)
{
    session_restore_weight(session);
    session_poll(session);
    sandbox_send(session->box, FRAME_USAGE, (struct span){0}, (struct span){0});
    sandbox_flush(session->box);
    receive_usage(session, clock_ms() + USAGE_TIMEOUT_MS);
}

uint64_t session_take_cpu_us(struct session *session)
{
    uint64_t before_us = session->counted_cpu_us;
    session->counted_cpu_us = MAX(session->usage.cpu_us, before_us);
    return session->counted_cpu_us - before_us;
}

void session_allow_memory(struct session *session, uint32_t mb)
{
    /* At its limit, the kernel watches it. */
    uint64_t for_init = mb < session_limit_mb(session) ? mb - CONTAINER_OVERHEAD_MB : UINT64_MAX;
    session->allowed_mb = mb;
    session->allowed_ms = clock_ms();
    session->usage.stopped = false;
    sandbox_send(session->box, FRAME_ALLOW_MEMORY, SPAN_OF_STRUCT(for_init), (struct span){0});
    sandbox_flush(session->box);
}

void session_destroy(struct session *session, const struct sandbox_host *host)
{
    session_restore_weight(session);
    session_installs_free(session->installs);
    interpreters_free(&session->interpreters);
    process_record_free(&session->processes);
    sandbox_destroy(session->box);
    session_destroy_volumes(session, host);
    egress_proxy_release(session->proxy);
    fd_release(&session->ending);
    cache_entry_free(&session->installed_ahead);
    buf_free(&session->turns);
    buf_free(&session->notices.restored);
    buf_free(&session->loss_for_turn);
    history_free(&session->history);
    for (int i = 0; i < STREAM_COUNT; i++)
        buf_free(&session->unfinished_secrets[i]);
    arena_free(&session->arena);
    free(session);
}

void session_note_turn(struct session *session, const char *id)
{
    char digest[SHA256_HEX_SIZE];
    sha256_hex(span_of(id), digest);
    HOLD(&session->turns_mutex);
    if (session->turns.len == session->turns.max)
        buf_drop_front(&session->turns, session->turns.max / 2);
    buf_add(&session->turns, digest, TURN_DIGEST_BYTES);
}

void session_copy_turns(struct session *session, struct buf *out)
{
    HOLD(&session->turns_mutex);
    out->max = session->turns.len;
    buf_add_span(out, buf_span(&session->turns));
}

void session_set_turns(struct session *session, struct span turns)
{
    HOLD(&session->turns_mutex);
    buf_add(&session->turns, turns.data, turns.len - turns.len % TURN_DIGEST_BYTES);
}

bool session_has_run_turn(struct session *session, const char *id)
{
    char digest[SHA256_HEX_SIZE];
    sha256_hex(span_of(id), digest);
    HOLD(&session->turns_mutex);
    for (size_t at = 0; at < session->turns.len; at += TURN_DIGEST_BYTES)
        if (memcmp(session->turns.data + at, digest, TURN_DIGEST_BYTES) == 0)
            return true;
    return false;
}

uint32_t session_allowance_mb(const struct session *session)
{
    uint32_t limit_mb = session_limit_mb(session);
    /* Where the runtime hides the cgroup, init can neither measure nor watch it. */
    if (session->usage.held_mb == 0)
        return limit_mb;
    return MIN(session_held_mb(session) + SESSION_MARGIN_MB, limit_mb);
}

bool session_call(struct session *session, struct sandbox *call, enum run_kind kind,
                  struct span fields, struct run_options options, struct execution *execution,
                  struct error *err)
{
    uint64_t flags = 0;
    options.secret_values = session->secret_values;
    if (!init_call_run(call, kind, fields, &options, execution, &flags, err)) {
        sandbox_fail_all(session->box, err);
        return false;
    }
    if (flags & RUN_REFUSED)
        execution->status = STATUS_INVALID;
    sandbox_trim_buffers(call);
    return true;
}

bool session_call_main(struct session *session, enum run_kind kind, struct span fields,
                       struct run_options options, struct execution *execution, struct error *err)
{
    options.session_usage = &session->usage;
    if (!session_call(session, session->box, kind, fields, options, execution, err))
        return false;
    session->allowed_mb = session_allowance_mb(session);
    return true;
}

void session_take_container(struct session *session, struct session *from)
{
    memcpy(session->container, from->container, sizeof session->container);
    session->spec.packages = from->spec.packages;
    session->docker = from->docker;
    session->box = from->box;
    session->installed_ahead = from->installed_ahead;
    session->usage = from->usage;
    session->allowed_mb = session_allowance_mb(session);
    from->docker = NULL;
    from->box = NULL;
    from->installed_ahead = (struct cache_entry){0};
    sandbox_set_proxy(session->box, session->proxy);
}
