#include "pipeline/session_placement.h"

#include "session/charges.h"
#include "session/ownership.h"
#include "session/pause.h"

static bool has_room(const struct attempt *attempt, const struct room_need *need, struct error *why)
{
    return session_registry_room_for(attempt->services->sessions, need->tenant, need->limit_mb,
                                     why) != ROOM_NONE;
}

static enum room make_room(const struct attempt *attempt, const struct room_need *need,
                           struct error *why)
{
    while (!has_room(attempt, need, why)) {
        enum room room = session_pause_for_room(attempt->services->sessions, need, NULL);
        if (room != ROOM_FREE)
            return room;
    }
    return ROOM_FREE;
}

/* The database shows only which workers are full. Others may have no room for this tenant or this
 * size, and must not pass the step round in a circle. */
static struct host_search plan_search(const struct attempt *attempt, const struct room_need *need)
{
    bool is_full = session_registry_is_full(attempt->services->sessions);
    return (struct host_search){
        .worker = attempt->worker,
        .queue_prefix = attempt->config->queue.prefix,
        .key = {.tenant = need->tenant, .name = attempt->job->session},
        .only_later = attempt->delivery->from_peer && !is_full,
        .must_wake = need->wakes,
    };
}

/* A peer that is not full may still be short of memory, and have nothing to pause. */
static bool is_better_than_a_pause(const struct attempt *attempt, const struct session_host *peer)
{
    struct session_registry *sessions = attempt->services->sessions;
    return *peer->name &&
           (session_registry_is_full(sessions) ||
            (!attempt->delivery->from_peer && peer->sessions < session_registry_count(sessions)));
}

/* Another worker may be on its way up. */
static bool awaits_other_worker(const struct attempt *attempt, const struct room_need *need)
{
    return session_registry_is_leaving(attempt->services->sessions) ||
           (need->wakes && attempt->config->sessions.max_sessions == 0);
}

enum placement place_session(const struct attempt *attempt, const struct room_need *need,
                             char peer[WORKER_NAME_SIZE], struct error *why)
{
    if (has_room(attempt, need, why))
        return PLACE_HERE;
    if (!attempt->db)
        return PLACE_NOWHERE;
    struct host_search search = plan_search(attempt, need);
    struct session_host host = {0};
    /* First, or two workers that have just begun to stop would each pass it to the other. */
    if (!session_registry_publish_capacity(attempt->services->sessions, why) ||
        !session_host_find_available(attempt->db, &search, &host, why))
        return PLACE_UNKNOWN;
    enum room room =
        is_better_than_a_pause(attempt, &host) ? ROOM_NONE : make_room(attempt, need, why);
    if (room == ROOM_FREE)
        return PLACE_HERE;
    /* Only the first worker may choose one that is full, or the step could come round again. */
    if (!*host.name && room == ROOM_NONE && !attempt->delivery->from_peer &&
        !session_host_find_to_pause(attempt->db, &search, &host, why))
        return PLACE_UNKNOWN;
    text_format(peer, WORKER_NAME_SIZE, "%s", host.name);
    if (*peer)
        return PLACE_AT_PEER;
    return room == ROOM_SOON || awaits_other_worker(attempt, need) ? PLACE_LATER : PLACE_NOWHERE;
}
