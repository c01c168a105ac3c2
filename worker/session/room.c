#include "session/room.h"

static uint32_t tenant_part(const struct session_load *load, uint32_t whole)
{
    return MAX((uint32_t)((uint64_t)whole * load->tenant_percent / 100), 1U);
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

static bool check_memory(const struct session_load *load, uint32_t mb, uint32_t spare_mb,
                         struct error *why)
{
    uint32_t tenant_mb = tenant_part(load, load->max_mb);
    if (mb > tenant_mb)
        return error_set(why, ERR_TOO_LARGE,
                         "the session needs %u MB, and a tenant's sessions may have %u MB of a "
                         "worker; lower limits.memory_mb, or raise pool.memory_mb",
                         mb, tenant_mb);
    if (load->tenant.idle_mb + mb + spare_mb > tenant_mb)
        return error_set(why, ERR_TOO_LARGE,
                         "the tenant's other sessions hold too much of the %u MB that it may have "
                         "of a worker; close one, or raise pool.memory_mb or "
                         "sessions.tenant_percent",
                         tenant_mb);
    if (load->worker.idle_mb + mb + spare_mb > load->max_mb)
        return error_set(why, ERR_TOO_LARGE,
                         "other sessions hold too much of the %u MB that a worker has for "
                         "sessions; close one, try later, or raise pool.memory_mb",
                         load->max_mb);
    return true;
}

static enum room room_beside_steps(const struct session_load *load, uint32_t mb)
{
    bool fits = load->tenant.charged_mb + mb <= tenant_part(load, load->max_mb) &&
                load->worker.charged_mb + mb <= load->max_mb;
    return fits ? ROOM_FREE : ROOM_SOON;
}

enum room room_to_open(const struct session_load *load, uint32_t limit_mb, struct error *why)
{
    /* If sessions could fill the memory to the last turn's worth, any growth of one would stop the
     * others. A tenant's first session may use what is kept spare for that. */
    uint32_t spare_mb = load->tenant.count ? limit_mb : 0;
    if (!check_counts(load, why) || !check_memory(load, limit_mb, spare_mb, why))
        return ROOM_NONE;
    return room_beside_steps(load, limit_mb);
}

enum room room_to_grow(const struct session_load *load, uint32_t mb, struct error *why)
{
    return check_memory(load, mb, 0, why) ? room_beside_steps(load, mb) : ROOM_NONE;
}
