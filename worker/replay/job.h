/* Builds the job that repeats a recorded run. */
#pragma once

#include "db/audit_read.h"
#include "replay/changes.h"

struct replay_target {
    const char *id;
    int64_t original;
    const char *image;   /* NULL for the recorded one. */
    const char *session; /* The new session's name, for a step of one. */
    const char *from;    /* For a fork: a checkpoint in place of the recorded name. Or NULL. */
    int64_t wait_ms;     /* For a process.read. */
    struct replay_changes changes;
};

/* Adds the job: the recorded one, pinned to the image, limits and versions that it ran with,
 * and then changed as the target says. It sets out->max. */
void replay_job_build(const struct record *record, const struct replay_target *target,
                      struct buf *out);
/* Adds a step that closes or pauses the new session. Its original is the session's opening. */
void replay_job_own_step(enum op op, const char *tenant, const struct replay_target *target,
                         struct buf *out);
