#include "session/charges.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "session/registry_state.h"

/* Sessions may hold this fraction of the budget uncharged. By default, the host has more than that
 * outside the budget. */
enum { BUDGET_PER_UNCHARGED = 8 };
enum { STARTING_PROCESS_MB = 256, KEEP_ALLOWANCE_MS = 5000 };

static void add_to_totals(struct session_totals *totals, const struct session *session)
{
    session_totals_add(totals, session->idle_mb, session->charge.mb, session_limit_mb(session));
}

struct session_load session_charges_load(const struct session_registry *registry,
                                         const char *tenant, const struct session *asking)
{
    struct session_load load = {
        .max_count = registry->capacity,
        .max_mb = pool_session_budget_mb(registry->pool),
        .tenant_percent = registry->host->config->sessions.tenant_percent,
        .usual_mb = registry->host->config->limits.memory_mb + NEW_SESSION_MB,
    };
    const struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        if (session == asking)
            continue;
        add_to_totals(&load.worker, session);
        if (strcmp(session->key.tenant, tenant) == 0)
            add_to_totals(&load.tenant, session);
    }
    return load;
}

static enum room raise_charge(struct session_registry *registry, struct session *session,
                              uint32_t mb, struct error *why)
{
    if (mb <= session->charge.mb)
        return ROOM_FREE;
    struct session_load load = session_charges_load(registry, session->key.tenant, session);
    enum room room = room_to_grow(&load, mb, why);
    if (room == ROOM_FREE && !pool_try_charge(registry->pool, &session->charge, mb))
        return ROOM_SOON;
    return room;
}

enum room session_registry_charge_limit(struct session_registry *registry, struct session *session,
                                        struct error *why)
{
    HOLD(&registry->mutex);
    return raise_charge(registry, session, session_limit_mb(session), why);
}

enum room session_charges_raise_to_save(struct session_registry *registry, struct session *session,
                                        uint32_t *mb, struct error *why)
{
    HOLD(&registry->mutex);
    uint32_t limit_mb = session_limit_mb(session);
    *mb = session->saves_at_limit ? limit_mb : MIN(2 * session->idle_mb, limit_mb);
    return raise_charge(registry, session, *mb, why);
}

void session_charges_note_idle(struct session *session)
{
    session->idle_mb = MAX(session->allowed_mb, session_held_mb(session));
}

enum room session_registry_room_for(struct session_registry *registry, const char *tenant,
                                    uint32_t limit_mb, struct error *why)
{
    HOLD(&registry->mutex);
    struct session_load load = session_charges_load(registry, tenant, NULL);
    return room_to_open(&load, limit_mb, why);
}

static void follow_files(struct session_registry *registry, struct session *session)
{
    session->has_unsettled_files = false;
    session_poll(session);
    uint32_t mb = session_allowance_mb(session);
    if (raise_charge(registry, session, mb, &(struct error){0}) == ROOM_FREE)
        session_allow_memory(session, mb);
}

void session_charges_settle(struct session_registry *registry, struct session *session)
{
    /* A write can outlast the turn beside which it began, and still needs that turn's charge. */
    if (session->changing_files)
        return;
    if (session->has_unsettled_files)
        follow_files(registry, session);
    session_charges_note_idle(session);
    if (!session->is_being_saved)
        pool_lower_charge(registry->pool, &session->charge, session->idle_mb);
}

static bool try_to_allow(struct session_registry *registry, struct session *session,
                         uint32_t held_mb)
{
    uint32_t mb = MIN(held_mb + SESSION_MARGIN_MB, session_limit_mb(session));
    if (raise_charge(registry, session, mb, &(struct error){0}) != ROOM_FREE)
        return false;
    session_allow_memory(session, MAX(mb, session->allowed_mb));
    return true;
}

/* For one that init has stopped. Twice what it holds saves stopping it again and again. */
static void try_to_continue(struct session_registry *registry, struct session *session)
{
    uint32_t held_mb = session_held_mb(session);
    uint32_t more_mb = session_is_favoured(session) ? STARTING_PROCESS_MB : 0;
    bool has_plenty = more_mb > held_mb && try_to_allow(registry, session, held_mb + more_mb);
    if (!has_plenty && !try_to_allow(registry, session, 2 * held_mb))
        try_to_allow(registry, session, held_mb);
    session_charges_note_idle(session);
    /* Even if it must stay stopped, the budget should know what it holds. */
    raise_charge(registry, session, session->idle_mb, &(struct error){0});
}

/* A session that only runs processes has no turn at whose end its charge would fall. */
static void take_surplus_back(struct session_registry *registry, struct session *session)
{
    uint32_t needed_mb = session_allowance_mb(session);
    if (session->changing_files || session->allowed_mb <= needed_mb + session_held_mb(session) ||
        clock_ms() < session->allowed_ms + KEEP_ALLOWANCE_MS)
        return;
    session_allow_memory(session, needed_mb);
    session_charges_settle(registry, session);
}

void session_charges_follow(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        if (!session->busy && session->has_unsettled_files)
            session_charges_settle(registry, session);
        if (session->busy || !session_poll(session))
            continue;
        if (session->usage.stopped)
            try_to_continue(registry, session);
        else
            take_surplus_back(registry, session);
    }
}

static uint32_t uncharged_mb(const struct session *session)
{
    return session->idle_mb - MIN(session->charge.mb, session->idle_mb);
}

/* A process can take much between two of init's samples. If there is no room for that, and it adds
 * up, the session that is furthest past its charge has to go. */
enum session_state session_charges_check_excess(struct session *session, const void *context)
{
    const struct session_registry *registry = context;
    uint64_t total_mb = 0;
    const struct session *other = NULL;
    if (uncharged_mb(session) == 0)
        return SESSION_OPEN;
    TAILQ_FOREACH (other, &registry->sessions, link) {
        if (uncharged_mb(other) > uncharged_mb(session))
            return SESSION_OPEN;
        total_mb += uncharged_mb(other);
    }
    /* One session's growth is always tolerated, however small the budget. */
    if (total_mb - uncharged_mb(session) <= pool_budget_mb(registry->pool) / BUDGET_PER_UNCHARGED)
        return SESSION_OPEN;
    log_warn("ending the session \"%s\" of the tenant %s, which took %u MB between steps that "
             "pool.memory_mb has no room for",
             session->key.name, session->key.tenant, uncharged_mb(session));
    return SESSION_LOST;
}
