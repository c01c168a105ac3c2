/* Decides whether a worker has room for a session, or for more of a session's memory. These
 * functions only read what they are given. */
#pragma once

#include "common/error.h"

/* About what a session takes between steps, before it has done anything. */
enum { NEW_SESSION_MB = 56 };

struct session_totals {
    uint32_t count;
    uint64_t idle_mb;    /* What they take between steps. */
    uint64_t charged_mb; /* What they take now, which is the limit for one in a step. */
    uint32_t step_mb;    /* The most that a step adds to what one of them takes between steps. */
};

void session_totals_add(struct session_totals *totals, uint32_t idle_mb, uint32_t charged_mb,
                        uint32_t limit_mb);

/* A worker's limits, and its sessions other than the one that asks. */
struct session_load {
    uint32_t max_count, max_mb;
    uint32_t tenant_percent;
    uint32_t usual_mb; /* What a session with the default limits needs for a step. */
    struct session_totals worker, tenant;
};

enum room {
    ROOM_FREE,
    ROOM_SOON, /* Once running steps have ended. */
    ROOM_NONE, /* Waiting would not help. `why` has the cause and what to do. */
};

/* For a new session with that memory limit. */
enum room room_to_open(const struct session_load *load, uint32_t limit_mb, struct error *why);
/* For an open session to be charged `mb`. */
enum room room_to_grow(const struct session_load *load, uint32_t mb, struct error *why);
