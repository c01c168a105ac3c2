/* Decides which session a worker pauses, when it has no room for another or for a turn. These
 * functions only read what they are given. */
#pragma once

#include "session/room.h"

enum stay {
    STAY_NONE,    /* It can be paused now. */
    STAY_BRIEFLY, /* It is in a step, or has only just come. */
    STAY_ALWAYS,  /* It could not be kept whole. */
};

/* One of the worker's sessions, other than the one that asks. */
struct resident {
    const char *tenant;
    uint32_t idle_mb, limit_mb;
    int64_t used_ms;
    enum stay stay;
};

struct room_need {
    const char *tenant;
    uint32_t limit_mb;
    bool is_new; /* It opens or wakes. Otherwise it is here, and takes a step. */
    bool wakes;
};

/* For a need that has no room. `limits` gives only the worker's limits. ROOM_FREE sets *chosen to
 * the one to pause, though more may have to follow. ROOM_SOON means that those that stay briefly
 * are in the way, and ROOM_NONE that no pause would help. */
enum room pause_choose(struct session_load limits, const struct room_need *need,
                       const struct resident *residents, size_t count, size_t *chosen);
