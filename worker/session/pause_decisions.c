#include "session/pause_decisions.h"

#include <string.h>

struct choice {
    struct session_load limits;
    const struct room_need *need;
    const struct resident *residents;
    size_t count;
};

static bool is_own(const struct choice *choice, const struct resident *resident)
{
    return strcmp(resident->tenant, choice->need->tenant) == 0;
}

/* If only those were left that stay at least so long: of the tenant's own, and of the others. */
static bool would_fit(const struct choice *choice, enum stay own, enum stay others)
{
    struct session_load load = choice->limits;
    load.worker = load.tenant = (struct session_totals){0};
    for (size_t i = 0; i < choice->count; i++) {
        const struct resident *resident = &choice->residents[i];
        if (resident->stay < (is_own(choice, resident) ? own : others))
            continue;
        session_totals_add(&load.worker, resident->idle_mb, 0, resident->limit_mb);
        if (is_own(choice, resident))
            session_totals_add(&load.tenant, resident->idle_mb, 0, resident->limit_mb);
    }
    struct error ignored = {0};
    if (choice->need->is_new)
        return room_to_open(&load, choice->need->limit_mb, &ignored) != ROOM_NONE;
    return room_to_grow(&load, choice->need->limit_mb, &ignored) != ROOM_NONE;
}

/* Its part of the worker's sessions or of their memory, whichever is larger. */
static double share_of(const struct choice *choice, const char *tenant)
{
    double count = 0;
    double mb = 0;
    for (size_t i = 0; i < choice->count; i++) {
        if (strcmp(choice->residents[i].tenant, tenant) == 0) {
            count++;
            mb += choice->residents[i].idle_mb;
        }
    }
    return MAX(count / MAX(choice->limits.max_count, 1U), mb / MAX(choice->limits.max_mb, 1U));
}

/* SIZE_MAX if there is none. */
static size_t find_coldest(const struct choice *choice, bool only_own, double least_share)
{
    size_t coldest = SIZE_MAX;
    for (size_t i = 0; i < choice->count; i++) {
        const struct resident *resident = &choice->residents[i];
        if (resident->stay != STAY_NONE ||
            (coldest != SIZE_MAX && resident->used_ms >= choice->residents[coldest].used_ms))
            continue;
        if (is_own(choice, resident) ||
            (!only_own && share_of(choice, resident->tenant) >= least_share))
            coldest = i;
    }
    return coldest;
}

enum room pause_choose(struct session_load limits, const struct room_need *need,
                       const struct resident *residents, size_t count, size_t *chosen)
{
    struct choice choice = {.limits = limits, .need = need, .residents = residents, .count = count};
    if (!would_fit(&choice, STAY_ALWAYS, STAY_ALWAYS))
        return ROOM_NONE;
    if (!would_fit(&choice, STAY_BRIEFLY, STAY_BRIEFLY))
        return ROOM_SOON;
    /* Past its own share, no other tenant's session makes room for it. Within it, a tenant that
     * has less than it does is the last to give way. */
    bool only_own = !would_fit(&choice, STAY_NONE, STAY_BRIEFLY);
    *chosen = find_coldest(&choice, only_own, share_of(&choice, need->tenant));
    if (*chosen == SIZE_MAX)
        *chosen = find_coldest(&choice, only_own, 0);
    return *chosen == SIZE_MAX ? ROOM_SOON : ROOM_FREE;
}
