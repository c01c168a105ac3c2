#include "session/room.h"

enum { MEMORY_PER_SPARE = 8 };

void session_totals_add(struct session_totals *totals, uint32_t idle_mb, uint32_t charged_mb,
                        uint32_t limit_mb)
{
    totals->count++;
    totals->idle_mb += idle_mb;
    totals->charged_mb += MAX(charged_mb, idle_mb);
    totals->step_mb = MAX(totals->step_mb, limit_mb - MIN(idle_mb, limit_mb));
}

static uint32_t tenant_part(const struct session_load *load, uint32_t whole)
{
    return MAX((uint32_t)((uint64_t)whole * load->tenant_percent / 100), 1U);
}

/* Where two usual sessions fit, the rest must be enough for another tenant's. */
static uint32_t tenant_max_mb(const struct session_load *load)
{
    uint32_t mb = tenant_part(load, load->max_mb);
    if (load->tenant_percent == 100 || load->usual_mb > load->max_mb / 2)
        return mb;
    return MIN(mb, load->max_mb - load->usual_mb);
}

static bool check_counts(const struct session_load *load, struct error *why)
{
    if (load->worker.count >= load->max_count)
        return error_set(why, ERR_TOO_LARGE,
                         "every worker holds its max_sessions, or is stopping; close a session, "
                         "or add workers");
    if (load->tenant.count >= tenant_part(load, load->max_count))
        return error_set(why, ERR_TOO_LARGE,
                         "the tenant has %u of a worker's %u sessions, and no other worker has "
                         "room; close one, add workers, or raise sessions.tenant_percent",
                         load->tenant.count, load->max_count);
    return true;
}

/* `own_mb` and `all_mb` must be free, beside the idle sessions of the tenant and of the worker. */
static bool check_memory(const struct session_load *load, uint32_t mb, uint32_t own_mb,
                         uint32_t all_mb, struct error *why)
{
    uint32_t tenant_mb = tenant_max_mb(load);
    if (mb > tenant_mb)
        return error_set(why, ERR_TOO_LARGE,
                         "the session needs %u MB, and a tenant's sessions may have %u MB of a "
                         "worker; lower limits.memory_mb, or raise pool.memory_mb",
                         mb, tenant_mb);
    if (load->tenant.idle_mb + own_mb > tenant_mb)
        return error_set(why, ERR_TOO_LARGE,
                         "the tenant's other sessions hold too much of the %u MB that it may have "
                         "of a worker; close one, or raise pool.memory_mb or "
                         "sessions.tenant_percent",
                         tenant_mb);
    if (load->worker.idle_mb + all_mb > load->max_mb)
        return error_set(why, ERR_TOO_LARGE,
                         "other sessions hold too much of the %u MB that a worker has for "
                         "sessions; close one, try later, or raise pool.memory_mb",
                         load->max_mb);
    return true;
}

static enum room room_beside_steps(const struct session_load *load, uint32_t mb)
{
    bool fits = load->tenant.charged_mb + mb <= tenant_max_mb(load) &&
                load->worker.charged_mb + mb <= load->max_mb;
    return fits ? ROOM_FREE : ROOM_SOON;
}

/* Enough for a step of the new session, or for one of any that is open beside it. */
static uint32_t needed_to_open(const struct session_totals *open, uint32_t limit_mb)
{
    return MAX(limit_mb, MIN(limit_mb, NEW_SESSION_MB) + open->step_mb);
}

enum room room_to_open(const struct session_load *load, uint32_t limit_mb, struct error *why)
{
    /* If sessions could fill the memory to the last turn's worth, any growth of one would stop the
     * others. A tenant's first session may use what is kept spare for that. */
    uint32_t spare_mb = load->tenant.count ? tenant_max_mb(load) / MEMORY_PER_SPARE : 0;
    if (!check_counts(load, why) ||
        !check_memory(load, limit_mb, needed_to_open(&load->tenant, limit_mb) + spare_mb,
                      needed_to_open(&load->worker, limit_mb) + spare_mb, why))
        return ROOM_NONE;
    return room_beside_steps(load, limit_mb);
}

enum room room_to_grow(const struct session_load *load, uint32_t mb, struct error *why)
{
    return check_memory(load, mb, mb, mb, why) ? room_beside_steps(load, mb) : ROOM_NONE;
}
