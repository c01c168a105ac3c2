/* Finds a worker with room for a session that is to open or to wake, and makes room if need be. */
#pragma once

#include "pipeline/attempt.h"
#include "session/pause_decisions.h"

enum placement {
    PLACE_HERE,
    PLACE_AT_PEER,
    PLACE_LATER,
    PLACE_NOWHERE, /* `why` has the cause. */
    PLACE_UNKNOWN, /* The database is away, as `why` says. */
};

enum placement place_session(const struct attempt *attempt, const struct room_need *need,
                             char peer[WORKER_NAME_SIZE], struct error *why);
