/* Finds where a session's step belongs: here, with another worker, or nowhere. */
#pragma once

#include "pipeline/attempt.h"

/* The parts of the delivery that routing changes. See struct delivery. */
struct step_route {
    struct job *job; /* Takes from its session what it does not say itself. */
    struct original_run *original;
    int64_t *session_run;
    char *peer;
    struct session **session; /* If this worker holds it: acquired, or shared for a side step. */
    /* Set if it is paused, and this worker is to wake it or needs no container for the step. With a
     * `session`, that is acquired and half woken. */
    struct session_location *paused;
};

/* If it returns true with no session, the step is to open one, is for one that is paused, or has a
 * deferred refusal. */
bool route_step(const struct attempt *attempt, const struct step_route *route,
                struct outcome *outcome);
